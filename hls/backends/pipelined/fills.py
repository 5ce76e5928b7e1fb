"""A fill as the loops that write a word of every bank in each step."""

from collections.abc import Iterator

import numpy as np

from tilewright.hls.analysis.banking import Banking
from tilewright.hls.backends.pipelined.jumps import WordStore
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import Body, Fill, For, Place, Store, counted, nested


def stores_of(fill: Fill) -> Body:
    buffer, banking = fill.buffer, Banking.of(fill.buffer)
    if buffer.place is Place.REGISTERS:
        return [
            Store(buffer, tuple(map(ex.const, at)), fill.line, fill.value) for at in np.ndindex(buffer.sizes)
        ]
    if buffer.place is Place.MEMORY:
        whole = [[counted("fill", fill.line, size) for size in buffer.shape]]
        sides = _outside(list(fill.spared), list(buffer.sizes)) if fill.spared else ()
        nests = [
            [counted("fill", fill.line, span.stop, span.start) for span in box] for box in sides
        ] or whole
        return [each for loops in nests for each in nested(loops, [_in_memory(fill, loops)])]
    banks = buffer.banks or (1,) * len(buffer.sizes)
    words = [-(-size // count) for size, count in zip(buffer.sizes, banks, strict=True)]
    # In a flat buffer whose rows are not whole words, a box of elements is no box of words.
    if not fill.spared or (banking.is_flat and buffer.sizes[-1] % banks[-1]):
        return _nest(fill, [range(banking.depth)], [banking.depth])
    spared = [
        range(-(-span.start // count), end if span.stop == size else span.stop // count)
        for span, count, size, end in zip(fill.spared, banks, buffer.sizes, words, strict=True)
    ]
    boxes = _outside(spared, words) if all(spared) else [list(map(range, words))]
    return [loop for box in boxes for loop in _nest(fill, box, words)]


def _in_memory(fill: Fill, loops: list[For]) -> Store:
    """The last word of a row spares the next row."""
    buffer, at, mask = fill.buffer, tuple(loop.counter for loop in loops), None
    if (
        buffer.packing
        and (spare := ex.and_(ex.sub(0, ex.of_size(buffer.packing.row)), buffer.lanes - 1)).high
    ):
        whole, is_last = (1 << buffer.lanes) - 1, ex.equal(ex.add(at[-1], 1), ex.of_size(buffer.shape[-1]))
        mask = ex.select(is_last, ex.make(ops.Funnel(1, buffer.lanes), whole, spare), whole)
    return Store(buffer, at, fill.line, fill.value, mask)


def _outside(box: list[range], sizes: list[int]) -> Iterator[list[range]]:
    """Boxes that cover all but `box`."""
    for axis, (span, size) in enumerate(zip(box, sizes, strict=True)):
        for side in filter(None, (range(span.start), range(span.stop, size))):
            yield [*box[:axis], side, *map(range, sizes[axis + 1 :])]


def _nest(fill: Fill, box: list[range], words: list[int]) -> Body:
    loops = [counted("fill", fill.line, span.stop, span.start) for span in box]
    word = Banking(tuple(words)).address([loop.start if loop.trips == 1 else loop.counter for loop in loops])
    body: Body = [WordStore(fill.buffer, (word,), fill.line, fill.value)]
    return nested([loop for loop in loops if loop.trips != 1], body)
