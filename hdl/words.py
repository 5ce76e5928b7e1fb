"""Logic on words that hold several lanes side by side, the first in the lowest bits."""

from amaranth.hdl import Cat, Mux, Value


def lanes_of(word: Value, bits: int) -> list[Value]:
    return [word[start : start + bits] for start in range(0, len(word), bits)]


def blend(mask: Value, new: Value, old: Value) -> Value:
    """`new` in each lane that has a bit in `mask`, and `old` in the others."""
    bits = len(new) // len(mask)
    return Cat(map(Mux, mask, lanes_of(new, bits), lanes_of(old, bits)))
