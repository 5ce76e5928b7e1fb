"""The transforms that a procedure goes through, in order."""

import functools
from collections.abc import Callable, Iterator, Mapping

from tilewright.errors import CompileError
from tilewright.hls.ir.form import Program, loops_in
from tilewright.hls.transforms.bank import bank
from tilewright.hls.transforms.bound import bound
from tilewright.hls.transforms.fuse import fuse
from tilewright.hls.transforms.interchange import interchange
from tilewright.hls.transforms.interleave import interleave
from tilewright.hls.transforms.maps import find_maps
from tilewright.hls.transforms.place import place
from tilewright.hls.transforms.prune import prune
from tilewright.hls.transforms.put import put_early
from tilewright.hls.transforms.split import split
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


def transformed(program: Program, bus: int, tiles: Mapping[str, int]) -> Iterator[tuple[str, Program]]:
    """The name of each transform, and the program after it. What a transform leaves unused is pruned."""
    transforms: dict[str, Callable[[Program], Program]] = {
        "fuse": fuse,
        "bound": bound,
        "place": place,
        "trim": trim_fills,
        "tile": functools.partial(_tiled, sizes=tiles),
        "widen": functools.partial(widen_copies, bus=bus),
        "unroll": unroll,
        "interchange": interchange,
        "split": split,
        "interleave": interleave,
        "turns": take_turns,
        "window": slide_windows,
        "put": put_early,
        "bank": functools.partial(bank, bus=bus),
    }
    yield "as written", (program := prune(program))
    for name, transform in transforms.items():
        if (new := transform(program)) != program:
            yield name, (program := prune(new))
