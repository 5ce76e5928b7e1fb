"""The transforms that a procedure goes through, in order."""

import functools
from collections.abc import Callable, Iterator

from tilewright.hls.ir.form import Program
from tilewright.hls.transforms.bank import bank
from tilewright.hls.transforms.bound import bound
from tilewright.hls.transforms.interchange import interchange
from tilewright.hls.transforms.interleave import interleave
from tilewright.hls.transforms.prune import prune
from tilewright.hls.transforms.put import put_early
from tilewright.hls.transforms.split import split
from tilewright.hls.transforms.trim import trim_fills
from tilewright.hls.transforms.turns import take_turns
from tilewright.hls.transforms.unroll import unroll
from tilewright.hls.transforms.window import slide_windows


def transformed(program: Program, bus: int) -> Iterator[tuple[str, Program]]:
    """The name of each transform, and the program after it. What a transform leaves unused is pruned."""
    transforms: dict[str, Callable[[Program], Program]] = {
        "bound": bound,
        "trim": trim_fills,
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
