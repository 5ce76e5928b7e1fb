"""Tiling, by its text before and after, and by the interpreter against NumPy."""

import random
import textwrap
from dataclasses import replace

import numpy as np
import pytest

from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Ordering
from tilewright.hls.ir.interpreter import interpret
from tilewright.hls.ir.printer import printed
from tilewright.hls.transforms.tile import tile
from tilewright.hls.values.source import here
from tilewright.hls.values.types import Signed

LINE, WORD = here(), Signed(32)


def loop(name, steps, ordering=Ordering.MAP):
    counter = ex.variable(name, (min(steps, default=0), max(steps, default=0)))
    start, stop = ex.const(steps.start), ex.const(steps.stop)
    return form.For(
        name=name, line=LINE, counter=counter, start=start, stop=stop, step=steps.step, ordering=ordering
    )


def program(rows, columns, terms=None, size=12):
    """`y[i, j] += x[i, j]`, or with `terms` the sum of `x[i, k] * j`. A repeated iteration shows in `y`."""
    x, y = (form.Buffer(name, WORD, (size, size), LINE, loaded_as=WORD) for name in "xy")
    i, j, word, old = loop("i", rows), loop("j", columns), x.element(), y.element()
    at, i.body = (i.counter, j.counter), [j]
    if terms is None:
        j.body, value = [form.Load(x, at, LINE, word)], word
    else:
        k, value = loop("k", terms, Ordering.REDUCE), ex.variable("total", (WORD.low, WORD.high))
        k.body, j.body = [form.Load(x, (i.counter, k.counter), LINE, word)], [k]
        k.first, k.following = {value: ex.const(0)}, {value: ex.add(value, ex.mul(word, j.counter))}
    j.body += [form.Load(y, at, LINE, old), form.Store(y, at, LINE, ex.add(old, value))]
    return form.Program([i], [x, y], {}, {"y": y})


def statements(program):
    """The text, without the declarations."""
    return "".join(printed(program).splitlines(keepends=True)[len(program.buffers) :])


def text(lines):
    return textwrap.dedent(lines).lstrip("\n")


def test_a_tile_that_divides_its_loop_has_constant_trips_and_another_is_ragged():
    before = program(range(8), range(6))
    after = tile(before, {"i": 4, "j": 4}, lanes={"j": 2})
    assert statements(before) == text("""
        map i in range(8):
            map j in range(6):
                x.1 = x[i, j]
                y.1 = y[i, j]
                y[i, j] = y.1 + x.1
        """)
    assert statements(after) == text("""
        map i_tile in range(0, 8, 4):  # tiles of 4
            map j_tile in range(0, 6, 4):  # tiles of 4
                map i_in in range(4):
                    i = i_tile + i_in
                    map j_in in unroll(range(min(4, 6 - j_tile)), by=2):
                        j = j_tile + j_in
                        x.1 = x[i, j]
                        y.1 = y[i, j]
                        y[i, j] = y.1 + x.1
        """)
    assert [(each.trips, each.most_trips) for each in form.loops_in(after.body)[2:]] == [(4, 4), (None, 4)]


def test_a_tiled_reduction_keeps_the_totals_of_one_tile_in_a_buffer():
    after = tile(program(range(2), range(12), range(8)), {"j": {"block": 6, "panel": 3}, "k": 4})
    assert after.buffers[-1].shape == (2, 6)
    assert statements(after) == text("""
        for j_block in range(0, 12, 6):  # blocks of 6
            totals[...] = 0
            reduce k_tile in range(0, 8, 4):  # tiles of 4
                map j_panel in range(0, 6, 3):  # panels of 3
                    map i in range(2):
                        map j_in in range(3):
                            j = (j_block + j_panel) + j_in
                            totals.1 = totals[i, j_panel + j_in]
                            total = totals.1
                            reduce k_in in range(4):
                                k = k_tile + k_in
                                x.1 = x[i, k]
                                total = total + (x.1 * j)
                            totals[i, j_panel + j_in] = total
            map j_panel in range(0, 6, 3):  # panels of 3
                map i in range(2):
                    map j_in in range(3):
                        j = (j_block + j_panel) + j_in
                        total.1 = totals[i, j_panel + j_in]
                        y.1 = y[i, j]
                        y[i, j] = y.1 + total.1
        """)


def test_a_map_round_a_buffer_of_totals_runs_in_order():
    plain = program(range(3), range(12), range(8))
    (i,) = plain.body
    imperfect = replace(i, body=[form.Assign(ex.fresh(i.counter), i.counter), *i.body])
    after = tile(replace(plain, body=[imperfect]), {"k": 4})
    assert statements(after).startswith("for i in range(3):")


def test_an_inner_reduction_with_a_total_of_its_own_is_not_cut():
    plain = program(range(3), range(4), range(8))
    _, j, k = form.loops_in(plain.body)
    (inner,) = k.first
    outer, r = ex.fresh(inner), loop("r", range(2), Ordering.REDUCE)
    r.body, r.first, r.following = [k], {outer: ex.const(0)}, {outer: ex.xor(outer, inner)}
    j.body = [r, *form.renamed(j.body[1:], {inner: outer})]
    assert printed(tile(plain, {"k": 4})) == printed(plain)


def test_loops_that_may_not_be_exchanged_stay_where_they_are():
    plain = program(range(8), range(8))
    (i,), (j,) = plain.body, plain.body[0].body

    def loops(*body):
        tiled = tile(replace(plain, body=list(body)), {"i": 4, "j": 4})
        return [each.counter.op.name for each in form.loops_in(tiled.body)]

    assert loops(replace(i, ordering=Ordering.SEQUENCE)) == ["i", "j_tile", "j_in"]
    assert loops(replace(i, body=[replace(j, ordering=Ordering.SEQUENCE)])) == ["i_tile", "i_in", "j"]
    assert loops(replace(i, body=[replace(j, stop=i.counter)])) == ["i_tile", "i_in", "j_tile", "j_in"]
    assert loops(i, form.Assign(ex.fresh(j.counter), j.counter)) == ["i", "j"]
    label = form.Label("done")
    assert loops(form.Block(label, [replace(i, body=[replace(j, body=[form.Leave(label)])])])) == ["i", "j"]


@pytest.mark.parametrize("seed", range(200))
def test_random_nests_keep_their_meaning(seed):
    rng = random.Random(seed)

    def steps():
        low, high, step = rng.randint(0, 3), rng.randint(3, 11), rng.choice([1, 1, 1, 2, 3, -1, -2])
        return range(low, high, step) if step > 0 else range(high, low - 1, step)

    def size():
        return rng.choice([rng.randint(1, 12), {"block": rng.randint(1, 8), "tile": rng.randint(1, 4)}])

    rows, columns, terms = steps(), steps(), rng.choice([None, steps(), steps()])
    before = program(rows, columns, terms)
    after = tile(before, {name: size() for name in rng.sample("ijk", rng.randint(1, 3))})
    x, y = np.random.default_rng(seed).integers(-99, 99, (2, 12, 12))
    expected, box = y.copy(), np.ix_(rows, columns)
    expected[box] += (x if terms is None else np.outer(x[:, list(terms)].sum(1), range(12)))[box]
    for each in (before, after):
        assert np.array_equal(interpret(each, {"x": x, "y": y}, {})["y"], expected)
