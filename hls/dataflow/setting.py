"""Run-time values of any type, for kernels to read."""

from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, Const, Value
from numpy.typing import ArrayLike

from tilewright.errors import CompileError
from tilewright.hls.dataflow.derived import Derived
from tilewright.hls.expr import MOST_REGISTERS, Expr, Register, Settings
from tilewright.hls.types import Type, Words
from tilewright.hls.words import as_words


@dataclass(frozen=True)
class Setting:
    """A value of `type` that holds still for a job or a frame: one expression for each of its words."""

    type: Type
    words: tuple[Expr, ...]

    @property
    def bounds(self) -> tuple[int, int]:
        return min(word.low for word in self.words), max(word.high for word in self.words)

    def value(self, settings: Settings) -> Words:
        words = [word.value(settings) for word in self.words]
        return np.array(words, np.int64 if self.type.width < 64 else object).reshape(self.type.shape)

    def bits(self, lower: Derived) -> Value:
        return Cat((lower(word) | Const(0, self.type.width))[: self.type.width] for word in self.words)


def register(name: str, type: Type, default: ArrayLike = 0, *, doc: str = "") -> Setting:
    """A run-time register, to pass to a kernel.

    An array has one register for each word, `NAME_0` and up, and a complex number has `NAME_re` and `NAME_im`.
    Integer defaults are raw words; floats are real values.
    """
    if type.words > MOST_REGISTERS:
        raise CompileError(
            f"Register {name} has {type.words:,} words, and a design at most {MOST_REGISTERS} registers. "
            "Stream the values in, or load them from memory."
        )
    words = as_words(f"The default of register {name}", np.asarray(default), type)
    try:
        defaults = np.broadcast_to(words, type.shape)
    except ValueError:
        raise CompileError(
            f"Register {name} is {type}, so its default needs shape {type.shape}, not {words.shape}."
        ) from None
    registers = []
    for index in np.ndindex(type.shape):
        parts = [*map(str, index[: len(type.dims)]), *(("re", "im")[i] for i in index[len(type.dims) :])]
        word = int(defaults[index])
        registers.append(Register("_".join([name, *parts]), type.low, type.high, word, doc, frac=type.frac))
    return Setting(type, tuple(registers))
