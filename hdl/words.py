"""Logic on words that hold several lanes side by side, the first in the lowest bits."""

from amaranth.hdl import Cat, Const, Mux, Value
from amaranth.utils import ceil_log2


def lanes_of(word: Value, bits: int) -> list[Value]:
    return [word[start : start + bits] for start in range(0, len(word), bits)]


def funnel(row: Value, count: Value, step: int, width: int) -> Value:
    """`width` bits of `row`, from bit `count * step` on. Beyond `row` are zeros."""
    row = Cat(row, Const(0, max(width + (step << len(count)) - step - len(row), 0)))
    for place in reversed(range(len(count))):
        stride = step << place
        row = Mux(count[place], row[stride:][: width + stride - step], row[: width + stride - step])
    return row[:width]


def blend(mask: Value, new: Value, old: Value) -> Value:
    """`new` in each lane that has a bit in `mask`, and `old` in the others."""
    bits = len(new) // len(mask)
    return Cat(map(Mux, mask, lanes_of(new, bits), lanes_of(old, bits)))


def rotated(word: Value, count: Value, step: int) -> Value:
    """`word` turned down by `step` bits for each unit of `count`, or up if `step` is negative."""
    for place in reversed(range(len(count))):
        word = Mux(count[place], word.rotate_right(step << place), word)
    return word


def place_of(bit: Value) -> Value:
    """The place of the one bit that is set."""
    places = range(len(bit))
    return Cat(Cat(bit[n] for n in places if n >> digit & 1).any() for digit in range(ceil_log2(len(bit))))
