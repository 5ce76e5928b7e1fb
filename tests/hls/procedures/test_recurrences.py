"""Slow recurrences are hidden where that keeps the result, and only there."""

import textwrap

import numpy as np
import pytest
from random_programs import loaded

from tilewright import flow

HEAD = """\
import numpy as np
from tilewright.hls import *
@procedure
def own(a: Float32[16, 16], x: Float32[16], k: Unsigned(8)[16]):
    y, z, v = np.zeros(32, np.float32), np.zeros(32, np.float32), np.float32(0)
"""
ROWS = "for i in range(16):|  t = 0.0|  for j in range(16):|    t += a[i, j] * x[j]|"
HIDDEN = {
    "after": ROWS + "  for j in range(16):|    y[j] += a[i, j] * t|  v = t",
    "beside": ROWS + "    y[j] += a[i, j] * x[i]|  z[i] = t",
    "between": "for i in range(16):|  for j in range(16):|    y[j] += a[i, j]|  t = x[k[i] & 15]|"
    "  for j in range(16):|    t += a[j, i]|  for j in range(16):|    z[j] -= t",
    "mirrored": "m = np.zeros_like(a)|for i in range(16):|  for j in range(i, 16):|    t = 0.0|    for p in range(16):|"
    "      t += a[p, i] * a[p, j]|    m[i, j] = m[j, i] = t|y[:16] = m[3]",
    "swapped": "for _ in range(3):|  for i in range(32):|    t = x[i & 15]|    for j in range(k[i & 15] & 15):|"
    "      t += y[j]|    z[i] = t|  y, z = z, y",
    "last": "for i in range(16):|  v = x[k[i] & 15]|  for j in range(16):|    y[i] += a[i, j]",
    "last_whole": "for i in range(16):|  p = k[i]|  q = i * 3 if p > 9 else i|  for j in range(16):|"
    "    y[i] += a[i, j]|z[0], z[1], z[2], z[3] = p, q, i, j",
    "divided": "for i in range(32):|  p, q = k[i & 15], 233|  while q:|    p, q = q, p % q|  y[i] = p",
}
KEPT = {
    "fed_back": ROWS + "  for j in range(16):|    x[j] += t|y[:16] = x",
    "read_beside": ROWS + "    x[j] += a[i, j]|  z[i] = t",
    "summed_so_far": ROWS + "    y[j] += t|  z[i] = t",
    "read_after": ROWS + "    v = y[j]|    y[j] = v + x[i]|  z[i] = t + v",
    "mirrored": "for i in range(15):|  for j in range(15):|    t = 0.0|    for p in range(4):|"
    "      t += a[j + 1, i]|    a[i, j] = a[j, i + 1] = t|y[:16] = a[3]",
    "same": "w = y|for _ in range(3):|  for i in range(32):|    t = x[i & 15]|    for j in range(4):|"
    "      t += y[j]|    w[i] = t|  y, w = z, z",
}
SHORT = "for r in range(16):|  for i in range(k[r] & 3):|    for j in range(k[i] & 3):|      y[i] += a[r, j]"


def built(body, tmp_path):
    source = HEAD + textwrap.indent(body.replace("|", "\n"), "    ") + "\n    return y, z, v\n"
    return loaded(source, tmp_path / "own.py").own


def inputs():
    rng = np.random.default_rng(0)
    a, x = (rng.normal(0, 0.3, shape).astype(np.float32) for shape in ((16, 16), 16))
    return {"a": a, "x": x, "k": rng.integers(0, 256, 16)}


def exact_run(body, tmp_path):
    result = flow.model(program := built(body, tmp_path), inputs())
    assert [a.tolist() for a in result.outputs.values()] == [a.tolist() for a in program(**inputs())]
    return result


@pytest.mark.parametrize("name", HIDDEN)
def test_is_hidden(name, tmp_path):
    assert max(loop["ii"] or 0 for loop in exact_run(HIDDEN[name], tmp_path).loops if loop["share"] > 0.2) < 2


@pytest.mark.parametrize("name", KEPT)
def test_a_true_dependence_is_kept(name, tmp_path):
    exact_run(KEPT[name], tmp_path)


def test_a_sum_in_an_array_waits_only_for_its_adder(tmp_path):
    body = (
        "for i in range(1, 16):|  for j in range(i):|    y[i] -= a[i, j] * y[j]|  y[i] = y[i] / a[i, i] + 1"
    )
    assert max(loop["ii"] or 0 for loop in exact_run(body, tmp_path).loops) < 17


def test_a_short_loop_takes_only_the_turns_that_it_needs(tmp_path):
    assert sum(loop["steps"] for loop in exact_run(SHORT, tmp_path).loops) < 16 * 32


@pytest.mark.full
@pytest.mark.parametrize("body", [*HIDDEN.values(), *KEPT.values(), SHORT])
def test_the_verilog_equals_numpy(body, tmp_path):
    assert flow.sim(built(body, tmp_path), inputs(), simulator="icarus", stall=0.2).problems == []
