"""A fill as the loops that write a word of every bank in each step."""

from collections.abc import Iterator

import numpy as np

from tilewright.hls.analysis.banking import Banking
from tilewright.hls.backends.pipelined.jumps import WordStore
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Body, Fill, Place, Store, counted, nested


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
        stores = (
            Store(buffer, tuple(each.counter for each in loops), fill.line, fill.value) for loops in nests
        )
        return [each for loops, store in zip(nests, stores, strict=True) for each in nested(loops, [store])]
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
