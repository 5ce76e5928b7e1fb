"""A formula's structured form: its text, and its meaning before and after tiling."""

import inspect

import numpy as np
import pytest

from tilewright import flow
from tilewright.hls import Float16, Index, Register, Signed, cast, lookup, loop_nest, reduce, register
from tilewright.hls.backends.tiled.sizes import tiled
from tilewright.hls.frontends.formula_loops import program_of
from tilewright.hls.ir.interpreter import interpret

BYTE, SIZE = Signed(8), Index(most=40)
SHIFT, GAIN = Register("shift", 0, 3), register("gain", Float16)


def test_the_text_shows_blocks_tiles_panels_and_lanes():
    @loop_nest(tile={"i": 4, "n": 128}, unroll={"n": 2})
    def filters(x: BYTE, w: BYTE, i: Index, n: Index, k: Index(3)):
        return reduce(x[i + k] * w[k, n], k)

    (first, written), (second, after) = flow.forms(filters)
    assert (first, second) == ("as written", "tile")
    assert written.splitlines() == [
        "x: Signed(8)[((i + 3) + -1)]  # input, in memory",
        "w: Signed(8)[3, n]  # input, in memory",
        "y: Signed(32)[i, n]  # output y, in memory",
        "map i in range(register(i)):",
        "    map n in range(register(n)):",
        "        total = 0",
        "        reduce k in range(3):",
        "            x.1 = x[i + k]",
        "            w.1 = w[k, n]",
        "            total = total + (x.1 * w.1)",
        "        y[i, n] = total",
    ]
    assert [line.strip() for line in after.splitlines() if "range(" in line] == [
        "map i_block in range(0, register(i), 32):  # blocks of 32",
        "map n_tile in range(0, register(n), 128):  # tiles of 128",
        "map i_tile in range(0, min(32, register(i) - i_block), 4):  # tiles of 4",
        "map n_panel in range(0, min(128, register(n) - n_tile), 64):  # panels of 64",
        "map i_in in range(min(4, min(32, register(i) - i_block) - i_tile)):",
        "map n_in in unroll(range(min(64, min(128, register(n) - n_tile) - n_panel)), by=2):",
        "reduce k in range(3):",
    ]


def dense(a: BYTE, b: BYTE, i: SIZE, j: SIZE, k: SIZE, shift=SHIFT):
    return cast((reduce(a[i, k] * b[k, j], k) >> shift) + b[0, j], Signed(16), overflow="saturate")


def pooled(a: BYTE, i: SIZE, j: SIZE, k: SIZE):
    window = a[2 * i + j, k]
    return reduce(window, (j, k), op="max") - reduce(window * (j != k), (k, j), op="min")


def shapes(a: BYTE, b: BYTE, i: SIZE, j: SIZE):
    return reduce(a[i, j] * b[i], j) + b[i], lookup([5, 7, 1, 2], a[i, j] & 3) + j, reduce(a[i, j], i)


def floats(a: Float16, i: SIZE, k: SIZE, gain=GAIN):
    return reduce(a[i, k] * gain, k) - reduce(a[i, k], k, op="max")


def pooled_in_numpy(a, i, j, k):
    windows = np.stack([a[2 * row : 2 * row + j] for row in range(i)])
    return [windows.max((1, 2)) - (windows * (1 - np.eye(j, k))).min((1, 2))]


REFERENCES = {
    dense: lambda a, b, **_: [np.clip((a @ b >> 2) + b[0], -32768, 32767)],
    pooled: pooled_in_numpy,
    shapes: lambda a, b, j, **_: [a.sum(1) * b + b, np.array([5, 7, 1, 2])[a & 3] + np.arange(j), a.sum(0)],
    floats: lambda a, **_: [(a * 0.5).sum(1) - a.max(1)],
}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("formula", REFERENCES, ids=lambda formula: formula.__name__)
def test_tiled_and_untiled_give_what_numpy_gives(formula, seed):
    rng = np.random.default_rng(seed)
    arguments = inspect.signature(formula).parameters.items()
    kinds = {name: p.annotation if p.default is p.empty else p.default for name, p in arguments}
    sizes, tiles, lanes = ({name: int(rng.integers(1, top)) for name in "ijk"} for top in (12, 7, 4))
    settings = sizes | {"shift": 2, "gain": int(np.float16(0.5).view(np.uint16))}
    written = program_of(formula, kinds, 64)
    # Small whole numbers add exactly as floats, in any order.
    most = 20 if formula is floats else 128
    inputs = {
        each.name: rng.integers(-most, most, [size.value(settings) for size in each.shape])
        for each in written.inputs
    }
    expected = [each.tolist() for each in REFERENCES[formula](**inputs, **sizes)]
    for program in (written, tiled(written, tiles, lanes, 64)):
        assert [each.tolist() for each in interpret(program, inputs, settings).values()] == expected
