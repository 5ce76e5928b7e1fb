"""Fixed-point and float types, and how their values lie in NumPy arrays and on wires."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from tilewright.errors import CompileError

Words = NDArray[Any]
"""Raw fixed-point words: an integer array, or an object array of Python integers past 63 bits."""

MOST_BITS, MOST_ELEMENTS = 4096, 1 << 16


@dataclass(frozen=True)
class IndexedType:
    """An array in memory, each of whose sizes is a number or an `Index`."""

    scalar: Type
    dims: tuple[Any, ...]


@dataclass(frozen=True)
class Type:
    """A fixed-point or floating-point number, a complex pair of them, or an array of either.

    A fixed-point word `w` stands for `w / 2**frac`. On wires the words lie in C order from the low bits up, so the
    real part of element 0 is lowest.
    """

    width: int
    frac: int = 0
    signed: bool = True
    complex: bool = False
    dims: tuple[int, ...] = ()
    exponent: int = 0
    """The bits of a float's exponent; 0 for fixed point. A float's word is its bits, unsigned."""
    fraction: int = 0
    subnormals: bool = True

    def __post_init__(self) -> None:
        try:
            # NumPy's integers would overflow in the shifts that give a type's range.
            width, frac, *dims = map(operator.index, (self.width, self.frac, *self.dims))
        except TypeError:
            sizes = ", ".join(map(repr, (self.width, self.frac, *self.dims)))
            raise CompileError(
                f"A type's sizes must be whole numbers, as in Signed(16, 14)[4], not {sizes}."
            ) from None
        vars(self).update(width=width, frac=frac, dims=tuple(dims))
        if self.width < 1:
            raise CompileError(f"A type needs at least 1 bit, not {self.width}.")
        if max(self.width, abs(self.frac)) > MOST_BITS:
            raise CompileError(
                f"A word has at most {MOST_BITS:,} bits, and as many fraction bits, not {self.width:,} and "
                f"{self.frac:,}. Narrow it with `cast`."
            )
        if any(size < 1 for size in self.dims):
            raise CompileError(f"An array type needs sizes of at least 1, not {self.dims}.")

    @classmethod
    def holding(cls, low: int, high: int, frac: int = 0) -> Type:
        """The narrowest scalar type whose words include `low` to `high`."""
        if low >= 0:
            return cls(max(high.bit_length(), 1), frac, signed=False)
        return cls(max((~low).bit_length(), max(high, 0).bit_length()) + 1, frac)

    @overload
    def __getitem__(self, dims: int | tuple[int, ...]) -> Type: ...
    @overload
    def __getitem__(self, dims: object) -> Any: ...
    def __getitem__(self, dims: object) -> Type | IndexedType:
        """An array of this type, with the new axes first: `T[4]`, `T[2, 8]`. A procedure's sizes may be `Index`es."""
        sizes = (*(dims if isinstance(dims, tuple) else (dims,)), *self.dims)
        if any(hasattr(type(size), "most") for size in sizes):
            return IndexedType(replace(self, dims=()), sizes)
        return replace(self, dims=sizes)

    __iter__ = None

    def __str__(self) -> str:
        text = (
            f"{'Signed' if self.signed else 'Unsigned'}({self.width}{f', {self.frac}' if self.frac else ''})"
        )
        if self.is_float:
            named = _FLOAT_NAMES.get((self.exponent, self.fraction)) if self.subnormals else None
            option = "" if self.subnormals else ", subnormals=False"
            text = named or f"Float({self.exponent}, {self.fraction}{option})"
        text = f"Complex[{text}]" if self.complex else text
        return text + (str(list(self.dims)) if self.dims else "")

    @property
    def scalar(self) -> Type:
        """The type of one word."""
        return replace(self, complex=False, dims=())

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one value as raw words. Complex values have a last axis of (re, im)."""
        return (*self.dims, 2) if self.complex else self.dims

    @property
    def words(self) -> int:
        return math.prod(self.shape)

    @property
    def bits(self) -> int:
        return self.width * self.words

    @property
    def low(self) -> int:
        """The smallest word."""
        return -(1 << (self.width - 1)) if self.signed else 0

    @property
    def high(self) -> int:
        """The largest word."""
        return (1 << (self.width - self.signed)) - 1

    @property
    def is_float(self) -> bool:
        return self.exponent > 0

    @property
    def bias(self) -> int:
        return (1 << self.exponent - 1) - 1

    @property
    def sign_bit(self) -> int:
        return 1 << self.exponent + self.fraction

    @property
    def infinity(self) -> int:
        """Its word, which is also the mask of the exponent."""
        return self.sign_bit - (1 << self.fraction)

    @property
    def nan(self) -> int:
        return self.infinity | 1 << self.fraction - 1

    def check_token(self) -> None:
        """Refuses an array that is too large for wires. A procedure's, in RAM, may be larger."""
        if math.prod(self.dims) > MOST_ELEMENTS:
            raise CompileError(
                f"An array type has at most {MOST_ELEMENTS:,} elements, not {self.dims}. Stream them in turn."
            )

    def signed_hint(self, word: int) -> str:
        """For an error message: what to write for a word that is too large only because it has the sign bit."""
        wrapped = int(word) - (1 << self.width)
        return f" For those bits in two's complement, write {wrapped}." if self.low <= wrapped < 0 else ""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The narrowest NumPy type that holds every word."""
        for size in (1, 2, 4, 8):
            if self.width <= 8 * size:
                return np.dtype(f"<{'i' if self.signed else 'u'}{size}")
        return np.dtype(object)


def Signed(width: int, frac: int = 0) -> Type:
    """Two's complement, `width` bits in all, `frac` of them after the point."""
    return Type(width, frac)


def Unsigned(width: int, frac: int = 0) -> Type:
    """No sign, `width` bits in all, `frac` of them after the point."""
    return Type(width, frac, signed=False)


def Float(exponent: int, fraction: int, subnormals: bool = True) -> Type:
    """An IEEE 754 binary format with so many bits in each field. Without `subnormals`, those are flushed to zero."""
    if exponent not in range(2, 12) or fraction not in range(1, 53):
        raise CompileError(
            f"A float has 2 to 11 bits of exponent and 1 to 52 of fraction, as in Float(8, 23), not {exponent!r} and "
            f"{fraction!r}."
        )
    return Type(
        1 + exponent + fraction,
        signed=False,
        exponent=int(exponent),
        fraction=int(fraction),
        subnormals=subnormals,
    )


_FLOAT_NAMES = {(5, 10): "Float16", (8, 7): "BFloat16", (8, 23): "Float32", (11, 52): "Float64"}
Float16, BFloat16, Float32, Float64 = (Float(*fields) for fields in _FLOAT_NAMES)


class _Complex:
    """`Complex[T]` is a pair of `T`: the real part, then the imaginary."""

    def __getitem__(self, part: Type) -> Type:
        return replace(part, complex=True)


Complex = _Complex()
