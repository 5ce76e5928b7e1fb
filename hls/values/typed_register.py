"""Run-time values of any type, for kernels to read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilewright.errors import CompileError
from tilewright.hls.values.expr import MOST_REGISTERS, Expr, Register, Settings
from tilewright.hls.values.ieee import to_bits
from tilewright.hls.values.symbolic import Function, Symbolic, combine
from tilewright.hls.values.types import Type, Words
from tilewright.hls.values.words import as_words


@dataclass(frozen=True, eq=False)
class TypedRegister(Symbolic):
    """A value of `type` that holds still for a job or a frame: one expression for each of its words."""

    type: Type
    words: tuple[Expr, ...]
    noun, rank = "a register", 2

    @classmethod
    def of(cls, register: TypedRegister | Expr) -> TypedRegister:
        return cls(register.type, (register,)) if isinstance(register, Expr) else register

    @property
    def bounds(self) -> tuple[int, int]:
        return min(word.low for word in self.words), max(word.high for word in self.words)

    def value(self, settings: Settings) -> Words:
        words = [word.value(settings) for word in self.words]
        return np.array(words, np.int64 if self.type.width < 64 else object).reshape(self.type.shape)

    def apply(self, name: str, function: Function, operands: Sequence[object]) -> Any:
        is_integer = not (self.type.shape or self.type.frac or self.type.is_float)
        if not is_integer or not any(operand is self for operand in operands):
            return super().apply(name, function, operands)
        return combine(
            name, function, [self.words[0] if operand is self else operand for operand in operands]
        )

    def __getitem__(self, key: int | slice | tuple[int | slice, ...]) -> TypedRegister:
        places = np.arange(len(self.words)).reshape(self.type.shape)
        chosen = np.asarray((places[..., 0] if self.type.complex else places)[key])
        words = [self.words[first + part] for first in chosen.flat for part in range(1 + self.type.complex)]
        return TypedRegister(replace(self.type, dims=chosen.shape), tuple(words))

    def __len__(self) -> int:
        return len(np.empty(self.type.dims))

    def __iter__(self) -> Iterator[TypedRegister]:
        return (self[number] for number in range(len(self)))


def register(name: str, type: Type, default: ArrayLike = 0, *, doc: str = "") -> TypedRegister:
    """A run-time register, to pass to a kernel.

    An array has one register for each word, `NAME_0` and up, and a complex number has `NAME_re` and `NAME_im`.
    Integer defaults are raw words; floats are real values. For a float type, both are values.
    """
    if type.words > MOST_REGISTERS:
        raise CompileError(
            f"Register {name} has {type.words:,} words, and a design at most {MOST_REGISTERS} registers. "
            "Stream the values in, or load them from memory."
        )
    words = to_bits(as_words(f"The default of register {name}", np.asarray(default), type), type)
    try:
        defaults = np.broadcast_to(words, type.shape)
    except ValueError:
        raise CompileError(
            f"Register {name} is {type}, so its default needs shape {type.shape}, not {words.shape}."
        ) from None
    registers, format = [], type.scalar if type.is_float else None
    for index in np.ndindex(type.shape):
        parts = [*map(str, index[: len(type.dims)]), *(("re", "im")[i] for i in index[len(type.dims) :])]
        full_name, word = "_".join([name, *parts]), int(defaults[index])
        registers.append(Register(full_name, type.low, type.high, word, doc, frac=type.frac, format=format))
    return TypedRegister(type, tuple(registers))
