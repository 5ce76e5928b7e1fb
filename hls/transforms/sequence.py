"""The transforms that a procedure goes through, in order."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from tilewright.errors import CompileError
from tilewright.hls.ir.form import Program, loops_in
from tilewright.hls.transforms.bank import bank
from tilewright.hls.transforms.bound import bound
from tilewright.hls.transforms.fuse import fuse
from tilewright.hls.transforms.interchange import interchange
from tilewright.hls.transforms.interleave import interleave
from tilewright.hls.transforms.lanes import Dot, fold_in_lanes, map_in_lanes
from tilewright.hls.transforms.maps import find_maps
from tilewright.hls.transforms.pack import pack
from tilewright.hls.transforms.place import place
from tilewright.hls.transforms.prune import prune
from tilewright.hls.transforms.put import put_early
from tilewright.hls.transforms.split import split
from tilewright.hls.transforms.sums import Maker, running_sums
from tilewright.hls.transforms.tile import tile
from tilewright.hls.transforms.trim import trim_fills
from tilewright.hls.transforms.turns import take_turns
from tilewright.hls.transforms.unroll import unroll
from tilewright.hls.transforms.widen import widen_copies
from tilewright.hls.transforms.window import slide_windows


def _tiled(program: Program, sizes: Mapping[str, int]) -> Program:
    tiled = tile(find_maps(program), sizes) if sizes else program
    for name in sizes.keys() - {loop.name for loop in loops_in(tiled.body) if loop.note}:
        raise CompileError(
            f"Loop {name} cannot be tiled: its iterations depend on each other, or it is gone. Set tile_{name} to 0."
        )
    return tiled


class FloatSums(NamedTuple):
    """The back end's operators for sums whose order is free."""

    dot: Dot
    accumulator: Maker


Transform = Callable[[Program], Program]
Steps = Iterator[tuple[str, Program]]
ROUNDING = ("as written", "fuse", "bound", "plan", "fold", "sums")
"""After the last of these that changes it, a program has the bits of its results, and is still plain."""
FOR_MEMORY = ("place", "widen", "put")
"""These serve only a program whose inputs and outputs lie in memory."""
REORDERING = ("interchange", "split", "interleave", "turns")
"""These could hold a generator's tokens back."""


def transformed(
    program: Program,
    bus: int,
    tiles: Mapping[str, int],
    floats: FloatSums,
    plan: Transform = lambda program: program,
    without: Collection[str] = (),
) -> Steps:
    """The name of each transform, and the program after it. `plan` may ask for lanes, words and places."""
    yield "as written", (program := prune(program))
    every = {"fuse": fuse, "bound": bound, "plan": plan} | _later(bus, tiles, floats)
    yield from _applied(program, {name: each for name, each in every.items() if name not in without})


def finished(program: Program, bus: int, tiles: Mapping[str, int], floats: FloatSums) -> Program:
    """What becomes of a program that has its plan."""
    return [program, *(new for _, new in _applied(program, _later(bus, tiles, floats)))][-1]


def _later(bus: int, tiles: Mapping[str, int], floats: FloatSums) -> dict[str, Transform]:
    return {
        "place": place,
        "trim": trim_fills,
        "tile": functools.partial(_tiled, sizes=tiles),
        "widen": functools.partial(widen_copies, bus=bus),
        "unroll": unroll,
        "interchange": interchange,
        "split": split,
        "fold": functools.partial(fold_in_lanes, dot=floats.dot),
        "sums": functools.partial(running_sums, make=floats.accumulator),
        "lanes": map_in_lanes,
        "interleave": interleave,
        "turns": take_turns,
        "pack": pack,
        "window": slide_windows,
        "put": put_early,
        "bank": functools.partial(bank, bus=bus),
    }


def _applied(program: Program, transforms: Mapping[str, Transform]) -> Steps:
    """What a transform leaves unused is pruned."""
    for name, transform in transforms.items():
        if (new := transform(program)) != program:
            yield name, (program := prune(new))
