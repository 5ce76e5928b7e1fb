"""Logic on words that hold several lanes side by side, the first in the lowest bits."""

from amaranth.hdl import Cat, Const, Mux, Value

from tilewright.hdl.streams import pick


def lanes_of(word: Value, bits: int) -> list[Value]:
    return [word[start : start + bits] for start in range(0, len(word), bits)]


def window(row: Value, count: Value, step: int, width: int) -> Value:
    """`width` bits of `row`, from bit `count * step` on. Beyond `row` are zeros. A LUT chooses among four."""
    row = Cat(row, Const(0, width + (step << len(count))))
    for place in reversed(range(0, len(count), 2)):
        digit, stride = count[place : place + 2], step << place
        row = pick([row[n * stride :][: width + stride - step] for n in range(1 << len(digit))], digit)
    return row[:width]


def blend(mask: Value, new: Value, old: Value) -> Value:
    """`new` in each lane that has a bit in `mask`, and `old` in the others."""
    bits = len(new) // len(mask)
    return Cat(map(Mux, mask, lanes_of(new, bits), lanes_of(old, bits)))
