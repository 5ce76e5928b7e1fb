"""Each transform, by the printed form before and after it."""

import difflib
import re
import textwrap
from itertools import pairwise
from pathlib import Path

import pytest
from random_loops import forms_of, procedure_of
from random_programs import loaded

from tilewright import flow
from tilewright.hls.ir.printer import printed
from tilewright.hls.transforms.maps import find_maps

STENCIL = """
def own(a: Float32[32, 64]):
    y = np.zeros((32, 64), np.float32)
    for i in range(1, 32):
        for j in range(1, 63):
            y[i, j] = a[i, j - 1] + a[i, j + 1]
    return y
"""
TRIANGLE = """
def own(a: Float32[8, 8]):
    for i in range(8):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= a[i, k] * a[j, k]
            a[i, j] = rest / a[j, j]
    return a
"""
SOURCES = {
    "fuse": "def own(a: Signed(16)[6, 20], b: Signed(16)[20]):\n    return (a ^ b).max(axis=1)",
    "bound": """
def own(x: Signed(16)[20], n: Unsigned(4) = 3):
    total = 0
    for i in range(n):
        total += int(x[i]) if i < 16 else -1
    return total
""",
    "trim": STENCIL,
    "widen": "def own(a: Signed(32)[64]):\n    return a.copy()",
    "unroll": """
def own(x: Signed(16)[5]):
    total = 0
    for i in unroll(range(5), by=2):
        total += int(x[i])
    return total
""",
    "interchange": TRIANGLE,
    "split": TRIANGLE,
    "interleave": """
def own(a: Float32[20, 6]):
    for i in range(20):
        for j in range(1, 6):
            a[i, j] /= a[i, j - 1]
    return a
""",
    "turns": TRIANGLE,
    "window": STENCIL,
    "put": STENCIL,
    "bank": """
def own(a: Signed(32)[32, 32]):
    y = np.empty(31, np.int32)
    for i in range(31):
        y[i] = a[i, i] ^ a[i + 1, i]
    return y
""",
}
CHANGES = {
    "fuse": """
        - array.1: Signed(16)[6, 20]  # in RAM
        -     map i1 in range(20):
        -         a.1 = a[i0, i1]
        -         b.1 = b[i1]
        -         array.1[i0, i1] = a.1 ^ b.1
        - map i0.1 in range(6):
        -         array.2 = array.1[i0.1, k0]
        +         a.1 = a[i0, k0]
        +         b.1 = b[k0]
        +         array.1 = a.1 ^ b.1
        -         maximum.1 = max(array.2, maximum)
        +         maximum.1 = max(array.1, maximum)
        -     array[i0.1] = maximum
        +     array[i0] = maximum
    """,
    "bound": """
        + y[()] = total
        - assert (-9223372036854775809 < total) & (total < 9223372036854775808), 'y outgrew its Signed(64)'
        - y[()] = wrap(total, Signed(64))
    """,
    "trim": """
        - y[...] = 0.0
        + y[...] = 0.0  # except [1:32, 1:63]
    """,
    "widen": """
        - map i0 in range(64):
        + map i0 in unroll(range(64), by=2):
    """,
    "unroll": """
        - for i in unroll(range(5), by=2):
        + for i in range(3):  # unrolled by 2
        +     i.1 = 2 * i
        -     x.1 = x[i]
        +     x.1 = x[i.1]
        +     if i < 2:
        +         i.2 = 2 * i + 1
        +         total.2 = total.1
        +         x.2 = x[i.2]
        +         total.3 = total.2 + x.2
        +         total.4 = total.3
        +     else:
        +         total.4 = total.1
        -     total = total.1
        +     total = total.4
    """,
    "interchange": """
        + for j in range(8):  # exchanged with i
        - for i in range(8):
        -     t = i + 1
        -     for j in range(t):
        +     for i in range(j, 8):
    """,
    "split": """
        + rest: Float32[8]  # in registers
        -         rest = a.1
        +         rest.1 = a.1
        +             rest.2 = rest.1 - (a.2 * a.3)
        -             rest.1 = rest - (a.2 * a.3)
        +             rest.1 = rest.2
        -             rest = rest.1
        +         rest[i] = rest.1
        +     for i.1 in range(j, 8):
        +         rest.3 = rest[i.1]
        -         a[i, j] = rest / a.4
        +         a[i.1, j] = rest.3 / a.4
    """,
    "interleave": """
        - for i in range(20):
        -     for j in range(1, 6):
        + for j in range(1, 6):
        +     map i in range(20):  # interleaved 20 iterations of i
    """,
    "turns": """
        -     for i in range(j, 8):
        +     map i in turns(range(j, 8), threads=16):
    """,
    "window": """
        +     a.1, a.2 = 0.0, 0.0
        +     for j in range(-1, 63):  # a window of 3
        -     for j in range(1, 63):
        -         t = j - 1
        -         a.1 = a[i, t]
        -         t.1 = j + 1
        -         a.2 = a[i, t.1]
        +         a.3 = a[i, j + 1]
        -         y[i, j] = a.1 + a.2
        +         if j >= 1:
        +             j.1 = j & 63
        +             y[i, j.1] = a.2 + a.3
        +         a.1, a.2 = a.3, a.1
    """,
    "put": """
        +     put y[:i + 1]
    """,
    "bank": """
        - a: Signed(32)[32, 32]  # input, in RAM
        + a: Signed(32)[32, 32]  # input, in RAM, 1 x 2 banks
        - y: Signed(32)[31]  # output y, in RAM
        + y: Signed(32)[31]  # output y, in RAM, 2 banks
    """,
}


def change_by(name, source, tmp_path):
    forms = forms_of(procedure_of(source, tmp_path))
    before, after = (
        printed(forms[each]).splitlines() for each in list(forms)[: list(forms).index(name) + 1][-2:]
    )
    return "".join(f"{line}\n" for line in difflib.ndiff(before, after) if line[0] in "+-")


@pytest.mark.parametrize("name", SOURCES)
def test_what_it_changes(name, tmp_path):
    assert change_by(name, SOURCES[name], tmp_path) == textwrap.dedent(CHANGES[name]).lstrip("\n")


@pytest.mark.parametrize(
    ("name", "source"),
    [
        # The producer's operand changes first, or the reader changes it ahead of its own reads.
        ("fuse", "def own(a: Signed(16)[20]):\n    b = ~a\n    a[3] = 0\n    return b.max()"),
        ("fuse", "def own(a: Signed(16)[20]):\n    a[1:] = ~a[:-1]"),
        # The loop reads what the fill gave, or may skip an element.
        ("trim", STENCIL.replace("y[i, j] =", "y[i, j] +=")),
        ("trim", STENCIL.replace("y[i, j] =", "if a[i, j]: y[i, j] =")),
        # The rows are written from the last, are read again, or may yet be voided by a fault.
        ("put", STENCIL.replace("y[i, j]", "y[31 - i, j]")),
        ("put", STENCIL.replace("a[i, j - 1]", "y[i - 1, j]")),
        ("put", STENCIL.replace("    return", "    assert a[0, 0]\n    return")),
        # The loop stores to the array that it slides over.
        ("window", STENCIL.replace("y[i, j]", "a[i, j]")),
        # Row i needs a later column of row i - 1.
        ("interchange", TRIANGLE.replace("a[i, j]\n", "a[max(i - 1, 0), min(j + 1, 7)]\n")),
        ("interleave", SOURCES["interleave"].replace("a[i, j - 1]", "a[i, j - 1] + a[i - 1, j]")),
    ],
)
def test_where_it_would_change_the_result_it_does_nothing(name, source, tmp_path):
    assert name not in forms_of(procedure_of(source, tmp_path))


def test_branches_and_early_exits_print_as_they_were_written(tmp_path):
    source = """
def own(x: Unsigned(8)[20]) -> Unsigned(8):
    i = 0
    while i < 19:
        if x[i] == 0:
            break
        elif x[i] == 1:
            x[i] = 7
        else:
            x[i] = 9
        i += 1
    return i
"""
    assert (
        printed(forms_of(procedure_of(source, tmp_path))["bound"])
        == """\
x: Unsigned(8)[20]  # input, in RAM
y: Unsigned(8)[()]  # output y, in registers
block loop:
    block loop.1:
        i = 0
        while True:
            if i >= 19:
                leave loop.1
            x.1 = x[i]
            if x.1 == 0:
                leave loop
            x.2 = x[i]
            if x.2 == 1:
                x[i] = 7
            else:
                x[i] = 9
            i.1 = i + 1
            i = i.1
y[()] = i
"""
    )


def test_only_independent_loops_become_maps(tmp_path):
    text = printed(find_maps(forms_of(procedure_of(SOURCES["interleave"], tmp_path))["bound"]))
    assert [line.split()[:2] for line in text.splitlines() if " in range" in line] == [
        ["map", "i"],
        ["for", "j"],
    ]


def test_the_manual_shows_what_is_printed(tmp_path):
    page = (Path(__file__).parents[3] / "docs/architecture.md").read_text()
    walk = page[page.index("### One function") : page.index("### Adding a transform")]
    source, _, first, *changes = re.findall(r"```\w*\n(.*?)```", walk, re.DOTALL)
    texts = [text for _, text in flow.forms(loaded(source, tmp_path / "smooth.py").smooth)]
    diffs = (difflib.unified_diff(*(text.splitlines(True) for text in pair), n=0) for pair in pairwise(texts))
    assert [first, *changes] == [
        texts[0],
        *("".join(line for line in list(diff)[2:] if line[0] != "@") for diff in diffs),
    ]
