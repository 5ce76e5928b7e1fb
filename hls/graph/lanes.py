"""What a kernel in a loop nest can know of where its token stands. Pass either to it as an argument."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, Module, Value

from tilewright.hdl.pattern import AddressGenerator
from tilewright.hls.graph.derived import Derived
from tilewright.hls.graph.loops import Axis, Nest
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.types import Type, Unsigned, Words


@dataclass(frozen=True)
class AlongAxis(ABC):
    """A value for each of `lanes` lanes along `axis`."""

    axis: Axis
    lanes: int

    @property
    @abstractmethod
    def type(self) -> Type: ...

    @abstractmethod
    def bits(self, m: Module, nest: Nest, flags: Value, taken: Value, value: Derived) -> Value:
        """For the token with the loop flags `flags`. The next one follows `taken`."""

    @abstractmethod
    def values(self, starts: Words, settings: Settings) -> Words:
        """The model, for tokens that start at `starts` on the axis."""


class Inside(AlongAxis):
    """A flag that is 0 past the end of the axis, for kernels in which a lane of zeros would not be harmless."""

    @property
    def type(self) -> Type:
        return Unsigned(1)[self.lanes]

    def bits(self, m: Module, nest: Nest, flags: Value, taken: Value, value: Derived) -> Value:
        at_edge, last = nest.at_edge([self.axis], list(flags)), value(self.axis.last_in(self.lanes))
        return Cat(~at_edge | (last >= lane) for lane in range(self.lanes))

    def values(self, starts: Words, settings: Settings) -> Words:
        return (starts[:, None] + np.arange(self.lanes) < self.axis.size.value(settings)).astype(np.uint8)


class Indices(AlongAxis):
    """The loop index itself."""

    @property
    def type(self) -> Type:
        return Unsigned((self.axis.size.high + self.lanes).bit_length())[self.lanes]

    def bits(self, m: Module, nest: Nest, flags: Value, taken: Value, value: Derived) -> Value:
        steps = [loop.step if loop.axis is self.axis else 0 for loop in nest.loops]
        m.submodules += (start := AddressGenerator(self.type.width, 0, steps, list(flags)))
        m.d.comb += start.step.eq(taken)
        return Cat((start.address + lane)[: self.type.width] for lane in range(self.lanes))

    def values(self, starts: Words, settings: Settings) -> Words:
        return starts[:, None] + np.arange(self.lanes)
