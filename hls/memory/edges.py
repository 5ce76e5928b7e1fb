"""Which lanes of a token lie inside an axis, for kernels in which a lane of zeros would not be harmless."""

from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, Value

from tilewright.hls.dataflow.derived import Derived
from tilewright.hls.expr import Settings
from tilewright.hls.memory.loops import Axis, Nest
from tilewright.hls.types import Type, Unsigned, Words


@dataclass(frozen=True)
class Inside:
    """As a kernel's argument, a flag for each of `lanes` lanes along `axis`: 0 past its end."""

    axis: Axis
    lanes: int

    @property
    def type(self) -> Type:
        return Unsigned(1)[self.lanes]

    def bits(self, nest: Nest, flags: Value, lower: Derived) -> Value:
        at_edge, last = nest.at_edge(self.axis, list(flags)), lower(self.axis.last_in(self.lanes))
        return Cat(~at_edge | (last >= lane) for lane in range(self.lanes))

    def values(self, starts: Words, settings: Settings) -> Words:
        return (starts[:, None] + np.arange(self.lanes) < self.axis.size.value(settings)).astype(np.uint8)
