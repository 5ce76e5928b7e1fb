"""What the nodes that keep tokens in RAM have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

from amaranth.lib import wiring

from tilewright.hdl.pattern import Count
from tilewright.hls.dataflow.derived import Derived
from tilewright.hls.dataflow.graph import Node, Stream
from tilewright.hls.memory.loops import Axis, Nest, nest_of
from tilewright.hls.memory.transfer import Load


class Storage(Node):
    """Takes tokens in one nest and gives them in another. A load must feed one, since it has room to promise."""

    role = ""
    staged = False
    """Whether reading takes one cycle more, to meet the clock."""
    nest: Nest
    """The order of the output."""
    outer: int
    """How many of the input's loops enclose a slot."""
    slots: int
    row_axis: Axis | None
    """The axis along which the reader can follow the writer through a slot."""
    block: wiring.Component
    """The hardware, with `emptied` and `starved`. Set by `build`."""

    def __init__(self, name: str, source: Stream) -> None:
        super().__init__(name, [source])
        self.load = source.node if isinstance(source.node, Load) else None
        self.writes = self.load.nests if self.load else [nest_of(source.order, name)]
        self.axes: tuple[Axis, ...] = getattr(source.node, "data_axes", self.writes[0].axes)

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Its `name`, `slot` shape, `slots`, `banks`, `bits` and `kind`, for the report."""


def counts_of(nest: Nest, levels: Sequence[int], lower: Derived) -> list[Count]:
    """The trip counts of the loops at `levels`."""
    counts = []
    for level in levels:
        whole, edge = nest.limits(level)
        at_edge = partial(nest.at_edge, nest.loops[level].axis)
        counts.append(Count(None if whole is None else lower(whole), lower(edge), at_edge))
    return counts
