"""The base of nodes that keep the tokens of a loop nest in RAM."""

from collections.abc import Iterable, Sequence

from amaranth.hdl import Module
from amaranth.lib import wiring

from tilewright.formats.documents import Json
from tilewright.hdl.ram import ram_kind
from tilewright.hls.graph.loops import Loop, Nest, nest_of
from tilewright.hls.graph.node import Node
from tilewright.hls.graph.slots import SlotPlan
from tilewright.hls.graph.stream import Stream
from tilewright.hls.graph.wiring import Site
from tilewright.hls.values.expr import Expr


class Storage(Node):
    """Takes tokens in one nest and gives them in another. A load must feed one, since it has room to promise."""

    role = ""
    plan: SlotPlan
    nest: Nest
    """The order of the output."""

    def __init__(self, name: str, source: Stream) -> None:
        super().__init__(name, [source])
        self.loaded = source.node.transfer
        self.writes: Sequence[Nest] = self.loaded.nests if self.loaded else [nest_of(source.order, name)]
        self.axes = source.node.data_axes or self.writes[0].axes

    def outer_loops(self, count: int) -> tuple[Loop, ...]:
        """The input's first `count` loops, or all those that enclose a load's blocks."""
        return self.writes[0].loops[: self.loaded.outer if self.loaded else count]

    def expressions(self) -> Iterable[Expr]:
        return [axis.size for axis in self.nest.axes]

    def show_slots(self, m: Module, site: Site, block: wiring.Component) -> None:
        """Drives the node's entry in `site.slot_state` from `block`."""
        state = site.slot_state[self]
        m.d.comb += [state.emptied.eq(block.emptied), state.starved.eq(block.starved)]
        m.d.comb += [
            state.holding.eq(getattr(block, "holding", 0)),
            state.blocked.eq(block.i.valid & ~block.i.ready),
        ]

    def entry(self, slot: dict[str, int], banks: int, depth: int, width: int = 1) -> dict[str, list[Json]]:
        """The node's `report`, for `banks` RAMs of `depth` words. A `width` in all can make them block RAM."""
        sizes = {
            "slot": slot,
            "slots": self.plan.slots,
            "banks": banks,
            "bits": self.plan.bits * self.plan.slots,
        }
        return {"buffers": [{"name": self.name, **sizes, "kind": ram_kind(depth, width)}]}
