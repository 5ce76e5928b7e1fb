"""The two loop nests that every operation on whole arrays is made of: a map, and a fold."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tilewright.hls.analysis.uses import read_by, sources_in
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.views import FIRST, Places
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Assert, Assign, Block, For, Label, Ordering
from tilewright.hls.ir.graph import Node, Range

WRITTEN_OUT = 4
"""A fold over so few terms has no loop."""


@contextmanager
def loops(reader: Reader, lengths: Places, name: str, ordering: Ordering = Ordering.MAP) -> Iterator[Places]:
    """What is read inside runs for each place. Of that, what does not depend on the place runs once, before."""
    lengths = tuple(reader.named(length, "n") for length in lengths)
    outer, start, places = reader.body, len(reader.body), []
    with ExitStack() as stack:
        for axis, length in enumerate(lengths):
            places.append(
                ex.variable(f"i{axis}", (0, length.high - 1))
                if length.high > 1 or length.low < 1 <= length.high
                else FIRST
            )
            if places[-1] is not FIRST:
                stack.enter_context(
                    reader.inside(
                        For(name=name, line=reader.line, counter=places[-1], stop=length, ordering=ordering)
                    )
                )
        # The code for an empty array is still read, for its dtype, and is then dropped.
        stack.enter_context(reader.inside(whole := Block(Label(name))))
        yield tuple(places)
    own, fixed = set(sources_in(outer[start:])), list[Assign | Assert]()
    for each in whole.body:
        if isinstance(each, Assign | Assert) and own.isdisjoint(read_by(each)):
            own -= {each.target} if isinstance(each, Assign) else set()
            fixed.append(each)
    if not all(length.high > 0 for length in lengths):
        del outer[start:]
    elif all(length.low > 0 for length in lengths):
        whole.body[:] = [each for each in whole.body if each not in fixed]
        outer[start:start] = fixed


def folded(
    reader: Reader,
    spans: Sequence[tuple[Node, Node, int]],
    starts: Sequence[tuple[Node, Range]],
    step: Callable[[Places, list[Node]], list[Node]],
    name: str,
    ordering: Ordering,
) -> list[Node]:
    """The last totals. `spans` has each loop's start, stop and step, and `starts` each total's start and range."""

    def inner(places: Places, totals: list[Node], room: int) -> list[Node]:
        if len(places) == len(spans):
            return [reader.named(total, name) for total in step(places, totals)]
        start, stop, stride = spans[len(places)]
        counter = ex.variable(f"k{len(places)}", (start.low, max(start.low, stop.high - 1)))
        loop = For(
            name=name,
            line=reader.line,
            counter=counter,
            start=start,
            stop=stop,
            step=stride,
            ordering=ordering,
        )
        if loop.trips is not None and loop.trips <= room:
            for place in range(start.low, stop.low, stride):
                totals = inner((*places, ex.const(place)), totals, room // loop.trips)
            return totals
        own = [ex.variable(name, span, first.format) for first, span in starts]
        loop.first = dict(zip(own, totals, strict=True))
        with reader.inside(loop):
            loop.following = dict(zip(own, inner((*places, counter), own, room), strict=True))
        return own

    return inner((), [first for first, _ in starts], WRITTEN_OUT)
