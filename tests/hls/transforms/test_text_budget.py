"""The transforms that a budget brings, by the printed form after each."""

import textwrap
from dataclasses import replace

import pytest
from random_loops import forms_of, procedure_of

from tilewright.hls.backends.pipelined.float_sums import FLOAT_SUMS
from tilewright.hls.ir import form
from tilewright.hls.ir.printer import printed
from tilewright.hls.transforms.common import common
from tilewright.hls.transforms.join import join
from tilewright.hls.transforms.lanes import fold_in_lanes, map_in_lanes
from tilewright.hls.transforms.maps import find_maps
from tilewright.hls.transforms.merge import merge
from tilewright.hls.transforms.pack import pack
from tilewright.hls.transforms.peel import peel
from tilewright.hls.transforms.prune import prune
from tilewright.hls.transforms.settle import settle
from tilewright.hls.transforms.sums import running_sums


def in_twos(program):
    """Asks for two lanes in every loop, and two elements in every word."""

    def marked(each):
        return [replace(each, wanted_lanes=2)] if isinstance(each, form.For) else None

    program = replace(program, body=form.rewritten(program.body, marked))
    return form.renamed(program, {each: replace(each, wanted_lanes=2) for each in program.buffers})


TRANSFORMS = {
    "common": common,
    "merge": merge,
    "peel": peel,
    "join": join,
    "settle": settle,
    "fold": lambda program: fold_in_lanes(in_twos(program), FLOAT_SUMS.dot),
    "sums": lambda program: running_sums(program, FLOAT_SUMS.accumulator),
    "lanes": lambda program: map_in_lanes(in_twos(program)),
    "pack": lambda program: pack(map_in_lanes(in_twos(program))),
}
TYPES = "a: Signed(16)[20], f: Float32[20], m: Signed(16)[20, 128]"
CASES = {
    "common": (
        "return f * f - f * f",
        """
        map i0 in range(20):
            f.1 = f[i0]
            array.1 = f.1 * f.1
            array[i0] = array.1 + -array.1
        """,
    ),
    "merge": (
        "return ~a, a & 3",
        """
        map i0 in range(20):
            a.1 = a[i0]
            array[i0] = - a.1 - 1
            a.2 = a[i0]
            array.1[i0] = a.2 & 3
        """,
    ),
    "peel": (
        "return m.max(axis=1) * a",
        """
            maximum[i0] = maximum.1
        map i0.1 in range(20):
            maximum.3 = maximum[i0.1]
            a.1 = a[i0.1]
            array[i0.1] = wrap(maximum.3 * a.1, Signed(16))
        """,
    ),
    "join": (
        "return m.max(axis=1), m.max(axis=0)",
        """
                maximum.3 = maximum[k0]
                m.2 = m[i0, k0]
                maximum.4 = max(m.2, maximum.3)
                maximum[k0] = maximum.4
                maximum.1 = maximum.2
            array[i0] = maximum.1
        map i0.1 in range(128):
            maximum.5 = maximum[i0.1]
            array.1[i0.1] = maximum.5
        """,
    ),
    "settle": (
        "best = 0\nfor i in range(20):\n    best = max(best, int(a[i]))\nreturn best",
        """
            best = best.1
        y[()] = best
        """,
    ),
    "fold": (
        "return f @ f",
        """
        reduce k0 in range(10):  # 2 lanes
            f.1 = f[2 * k0]
            f.2 = f[2 * k0 + 1]
            f.3 = f[2 * k0]
            f.4 = f[2 * k0 + 1]
            matmul = matmul + dot(f.1, f.3, 1, f.2, f.4, 1)
        y[()] = about(matmul)
        """,
    ),
    "sums": (
        "return f.sum()",
        """
        sum = round_sum(sum_total, sum_exponent, sum_special)
        y[()] = about(sum)
        """,
    ),
    "lanes": (
        "return ~a",
        """
        map i0 in range(10):  # 2 lanes
            a.1 = a[2 * i0]
            a.2 = a[2 * i0 + 1]
            array[2 * i0] = - a.1 - 1
            array[2 * i0 + 1] = - a.2 - 1
        """,
    ),
    "pack": (
        "return ~a",
        """
        map i0 in range(10):  # 2 lanes
            a.1 = a[i0]
            a.2 = lane(a.1, 0)
            a.3 = lane(a.1, 1)
            array[i0] = word(- a.2 - 1, - a.3 - 1)
        """,
    ),
}
IN_ORDER = "total = 0.0\nfor i in range(20):\n    total += f[i]\nreturn total"


def before_and_after(name, body, tmp_path):
    forms = forms_of(procedure_of(f"def own({TYPES}):\n{textwrap.indent(body, '    ')}", tmp_path))
    program = find_maps(forms.get("bound") or forms.get("fuse") or forms["as written"])
    return printed(program).rstrip(), printed(prune(TRANSFORMS[name](program))).rstrip()


@pytest.mark.parametrize("name", TRANSFORMS)
def test_how_the_program_then_ends(name, tmp_path):
    body, end = CASES[name][0], textwrap.dedent(CASES[name][1]).rstrip()
    before, after = before_and_after(name, body, tmp_path)
    assert after[-len(end) :] == end != before[-len(end) :]


@pytest.mark.parametrize(
    ("name", "body"),
    [
        # The second load may be of what was stored between.
        ("common", "first = a[3]\na[a[0] & 7] = 1\nreturn first ^ a[3]"),
        # The second map reads the first one's results from the other end.
        ("merge", "b = ~a\nreturn b, b[::-1] & 3"),
        # The columns need the results of all the rows.
        ("join", "top = m.max(axis=1)\nreturn top, (m ^ top[::-1, None]).max(axis=0)"),
        ("fold", IN_ORDER),
        ("sums", IN_ORDER),
    ],
)
def test_where_it_would_change_the_result_it_does_nothing(name, body, tmp_path):
    before, after = before_and_after(name, body, tmp_path)
    assert after == before
