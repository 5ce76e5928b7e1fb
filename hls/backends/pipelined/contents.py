"""What a buffer holds while the steps run in software."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright.hls.analysis.banking import Banking
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import Buffer, Place
from tilewright.hls.values.expr import Settings, as_expr
from tilewright.hls.values.ieee import from_bits, to_bits, value_dtype
from tilewright.hls.values.types import Words

Elements = tuple[Words, NDArray[np.bool_]]
"""In C order, with whether each has been written."""


def element_shape(buffer: Buffer, settings: Settings) -> tuple[int, ...]:
    shape = buffer.shape_in(settings)
    return (*shape[:-1], as_expr(buffer.packing.row).value(settings)) if buffer.packing else shape


class Contents:
    """`items` has an element for each address, or None if it was never written."""

    items: Any

    def __init__(self, buffer: Buffer, shape: tuple[int, ...], given: Words | None) -> None:
        self.buffer, self.shape, self.type, self.lanes = buffer, shape, buffer.element_type, buffer.lanes
        self._start(given)

    def _start(self, given: Words | None) -> None:
        if self.buffer.place is Place.MEMORY:
            self.items = [None] * math.prod(self.shape) if given is None else given.ravel().tolist()
            return
        # A step reads before it knows whether it should, and so at any address.
        banking = Banking.of(self.buffer)
        items = np.full(banking.address_type.high + 1, None)
        if given is not None:
            items[banking.addresses()] = given.ravel().tolist()
        self.items = items.tolist()

    def write(self, address: int, value: int, mask: int) -> None:
        """Changes the lanes that have a bit in `mask`."""
        if mask & 1:
            self.items[address] = value

    def elements(self) -> Elements:
        values = np.array(self.items, object)
        if self.buffer.place is not Place.MEMORY:
            values = values[Banking.of(self.buffer).addresses()]
        written = values != np.array(None)
        return np.where(written, values, 0).astype(value_dtype(self.buffer.type)), written


class _Words(Contents):
    """Of a packed buffer on chip. A lane that was never written is 0."""

    def _start(self, given: Words | None) -> None:
        banking = Banking.of(self.buffer)
        blend, self.addresses = ops.Blend(self.type.width, self.lanes), banking.addresses()
        self.bits = functools.lru_cache(1024)(lambda mask: blend.compute([mask, -1, 0]))
        items = np.zeros(banking.address_type.high + 1, object)
        if given is not None:
            rows = np.pad(given.reshape(-1, self.shape[-1]), ((0, 0), (0, -self.shape[-1] % self.lanes)))
            items[self.addresses] = ops.Word(self.type).compute(list(rows.reshape(-1, self.lanes).T))
        self.items, self.written = items.tolist(), [-(given is not None)] * len(items)

    def write(self, address: int, value: int, mask: int) -> None:
        bits = self.bits(mask)
        self.items[address] = self.items[address] & ~bits | value & bits
        self.written[address] |= mask

    def elements(self) -> Elements:
        words, masks = (np.array(each, object)[self.addresses] for each in (self.items, self.written))
        values = [ops.Lane(self.type, n).compute([words]) for n in range(self.lanes)]
        flags = [masks >> n & 1 for n in range(self.lanes)]

        def dense(lanes: list[Words]) -> Words:
            return np.stack(lanes, 1).reshape(math.prod(self.shape[:-1]), -1)[:, : self.shape[-1]].ravel()

        return dense(values).astype(value_dtype(self.type)), dense(flags).astype(bool)


class _Bytes(Contents):
    """Of a packed buffer in memory. An address is that of a word's first element."""

    def _start(self, given: Words | None) -> None:
        self.size, self.items = self.type.width // 8, self
        count = math.prod(self.shape)
        bits = np.zeros(count, np.uint8) if given is None else to_bits(given, self.type).ravel()
        self.array, self.written = bits.astype(f"<u{self.size}"), np.full(count, given is not None)
        self.bytes = self.array.view(np.uint8).data

    def __getitem__(self, address: int) -> int:
        return int.from_bytes(self.bytes[address * self.size : (address + self.lanes) * self.size], "little")

    def write(self, address: int, value: int, mask: int) -> None:
        span, new = slice(address, address + self.lanes), value.to_bytes(self.lanes * self.size, "little")
        chosen = _flags(mask, len(old := self.array[span]))
        np.copyto(old, np.frombuffer(new, old.dtype)[: len(old)], where=chosen)
        self.written[span] |= chosen

    def elements(self) -> Elements:
        bits = self.array if self.type.is_float else self.array.view(self.type.dtype)
        return np.asarray(from_bits(bits, self.type), value_dtype(self.type)), self.written


@functools.lru_cache(1024)
def _flags(mask: int, count: int) -> NDArray[np.bool_]:
    return np.array([mask >> n & 1 for n in range(count)], bool)


def contents_of(buffer: Buffer, shape: tuple[int, ...], given: Words | None) -> Contents:
    kind = Contents if not buffer.packing else _Bytes if buffer.place is Place.MEMORY else _Words
    return kind(buffer, shape, given)
