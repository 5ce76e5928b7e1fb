"""Arrays in system memory."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from tilewright.errors import CompileError
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.values.expr import Expr, Register, Settings, as_expr
from tilewright.hls.values.ieee import from_bits, to_bits
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.types import Type, Words


@dataclass(frozen=True)
class Packing:
    """A layout that suits the hardware.

    Pad `axis` with zeros to a multiple of `block`, and split it in two: (groups, block). Then put the axes, now
    one more, in `order`. The result lies dense in memory, and loads see it with the shape `extents`.
    """

    axis: int
    block: int
    order: tuple[int, ...]
    extents: tuple[Expr, ...]

    def pack(self, array: Words) -> Words:
        padded = np.pad(
            array, [(0, -size % self.block * (n == self.axis)) for n, size in enumerate(array.shape)]
        )
        return padded.reshape(self._split(array.shape)).transpose(self.order)

    def unpack(self, stored: Words, shape: Sequence[int]) -> Words:
        split = self._split(shape)
        padded = stored.reshape([split[n] for n in self.order]).transpose(np.argsort(self.order))
        return padded.reshape(*shape[: self.axis], -1, *shape[self.axis + 1 :])[tuple(map(slice, shape))]

    def _split(self, shape: Sequence[int]) -> tuple[int, ...]:
        blocks = ceil_div(shape[self.axis], self.block)
        return (*shape[: self.axis], blocks, self.block, *shape[self.axis + 1 :])


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array that a design reads or writes by DMA: little-endian elements, with the last axis dense."""

    name: str
    type: Type
    """The type of one element: a scalar of 8, 16, 32 or 64 bits."""
    shape: tuple[Expr, ...]
    """The logical shape, which files and the NumPy reference use."""
    address: Register
    strides: tuple[Expr, ...]
    """Bytes between steps of each stored axis but the last."""
    transposed: Register | None = None
    """While this is set, the last two axes are stored swapped."""
    doc: str = ""
    packing: Packing | None = None
    signed: Expr | None = None
    """Makes the elements two's complement while it is set. The hardware sees the bits of `type` either way."""
    default: int | None = None
    """What every element is when the user gives no data, in place of random values."""
    contents: Words | None = None
    """What it holds in every job, if the compiler and not the user gives that."""
    scratch: bool = False
    """Whether it is only room for the design to write to and read back."""
    bare: Expr | None = None
    """While this is set, the first axis has length 1, and the logical shape leaves it out."""
    steps: tuple[float, int] | None = None
    """The scale and the zero point of quantised data."""
    resume: Register | None = None
    """Of scratch that holds state: while this is set, a job goes on from what the last one left there."""

    @property
    def label(self) -> str:
        """Its name in registers and drivers, where an input and an output cannot share one."""
        return self.address.name.removesuffix("_address")

    @property
    def extents(self) -> tuple[Expr, ...]:
        """The shape that loads and stores see."""
        return self.packing.extents if self.packing else self.shape

    def logical_shape(self, settings: Settings) -> tuple[int, ...]:
        bare = self.bare is not None and bool(self.bare.value(settings))
        return tuple(size.value(settings) for size in self.shape[bare:])

    def type_in(self, settings: Settings) -> Type:
        """What an element means in a job."""
        if self.signed is None:
            return self.type
        return replace(self.type, signed=bool(self.signed.value(settings)))

    def as_loaded(self, array: Words, settings: Settings) -> Words:
        """The logical `array` as the hardware sees it: of shape `extents`, and of `type`."""
        packed = self.packing.pack(array) if self.packing else array
        return to_bits(packed, self.type).reshape([size.value(settings) for size in self.extents])

    def as_logical(self, array: Words, settings: Settings) -> Words:
        """The inverse of `as_loaded`."""
        shape = self.logical_shape(settings)
        unpacked = self.packing.unpack(array, shape) if self.packing else array.reshape(shape)
        return from_bits(np.array(unpacked), self.type_in(settings))

    @property
    def element_bytes(self) -> int:
        return self.type.width // 8

    def is_transposed(self, settings: Settings) -> bool:
        return self.transposed is not None and bool(self.transposed.value(settings))

    def stored_shape(self, settings: Settings) -> tuple[int, ...]:
        shape = tuple(size.value(settings) for size in self.extents)
        return (*shape[:-2], shape[-1], shape[-2]) if self.is_transposed(settings) else shape

    def stored_strides(self, settings: Settings) -> tuple[int, ...]:
        return (*(stride.value(settings) for stride in self.strides), self.element_bytes)[: len(self.extents)]

    def span(self, settings: Settings) -> tuple[int, int]:
        """The address of the first byte, and the count of bytes up to and including the last."""
        steps = zip(self.stored_shape(settings), self.stored_strides(settings), strict=True)
        return self.address.value(settings), sum((n - 1) * stride for n, stride in steps) + self.element_bytes

    def write(self, span: NDArray[np.uint8], array: Words, settings: Settings) -> None:
        """Lay `array` out in the bytes of its span. Gaps between rows keep their contents."""
        self._view(span, settings)[...] = self.as_loaded(array, settings)

    def read(self, span: NDArray[np.uint8], settings: Settings) -> Words:
        """The logical array that the bytes of its span hold."""
        return self.as_logical(self._view(span, settings), settings)

    def occupied(self, settings: Settings) -> NDArray[np.bool_]:
        """Which bytes of the span belong to an element."""
        span = np.zeros(self.span(settings)[1], np.uint8)
        self._view(span, settings)[...] = ~self.type.dtype.type(0)
        return span != 0

    def describe(self) -> dict[str, object]:
        """The layout, as the manifest states it."""
        packing = self.packing
        return {
            "type": str(self.type),
            "shape": [str(size) for size in self.shape],
            "address": self.address.name,
            "strides": [*map(str, self.strides), str(self.element_bytes)],
            "transposed": None if self.transposed is None else self.transposed.name,
            "packing": packing
            and {"axis": packing.axis, "block": packing.block, "order": list(packing.order)},
            "signed": None if self.signed is None else str(self.signed),
            "default": self.default,
            "doc": self.doc,
            **({"scale": self.steps[0], "zero_point": self.steps[1]} if self.steps else {}),
            **({"resume": self.resume.name} if self.resume is not None else {}),
        }

    def _view(self, span: NDArray[np.uint8], settings: Settings) -> Words:
        stored: Words = np.ndarray(
            self.stored_shape(settings), self.type.dtype, span, strides=self.stored_strides(settings)
        )
        return stored.swapaxes(-1, -2) if self.is_transposed(settings) else stored


def tensor(
    name: str,
    type: Type,
    shape: Sequence[Expr | int],
    platform: Platform,
    *,
    transposed: Register | None = None,
    dense: bool = False,
    packing: Packing | None = None,
    signed: Expr | None = None,
    default: int | None = None,
    doc: str = "",
) -> Tensor:
    """A tensor with registers of its own: `NAME_address`, and `NAME_stride` (or `NAME_stride0` and up).

    A `dense` or packed one has no stride registers.
    """
    if type.shape or type.width not in (8, 16, 32, 64):
        raise CompileError(f"Tensor {name} needs scalar elements of 8, 16, 32 or 64 bits, not {type}.")
    size = type.width // 8

    def in_bytes(role: str, bits: int, meaning: str) -> Register:
        return Register(f"{name}_{role}", 0, (1 << bits) - size, doc=meaning, multiple=size)

    address = in_bytes("address", platform.address_bits, f"Byte address of the first element of {name}")
    stride_bits = min(platform.address_bits, 32)
    strides: list[Expr] = [
        in_bytes("stride", stride_bits, f"Bytes from one stored row of {name} to the next")
        if len(shape) == 2
        else in_bytes(f"stride{axis}", stride_bits, f"Bytes between steps of axis {axis} of {name}")
        for axis in range(len(shape) - 1)
    ]
    sizes = tuple(map(as_expr, shape))
    if dense or packing:
        inner = (packing.extents if packing else sizes)[:0:-1]
        strides = [extent * size for extent in accumulate(inner, operator.mul)][::-1]
    return Tensor(name, type, sizes, address, tuple(strides), transposed, doc, packing, signed, default)
