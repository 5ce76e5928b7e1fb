"""The row of passes, from a traced kernel to a scheduled pipeline."""

from __future__ import annotations

import math
import numbers
from typing import Literal, get_args

from amaranth.lib import wiring

from tilewright.errors import CompileError
from tilewright.hdl.ram import check_depth
from tilewright.hls.analysis.live_bits import demand, trim
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Graph, Node, is_shift, ordered, uses
from tilewright.hls.kernel import report
from tilewright.hls.kernel.calls import CallResult, KernelCall
from tilewright.hls.kernel.cells import Body, find_cells, state_timing
from tilewright.hls.kernel.lag import crowding, holding_data
from tilewright.hls.kernel.lanes import crossings, unroll
from tilewright.hls.kernel.lower import Datapath
from tilewright.hls.kernel.modulo import SLACK, place
from tilewright.hls.kernel.products import map_products
from tilewright.hls.kernel.ragged import Ragged, suits_window
from tilewright.hls.kernel.schedule import schedule
from tilewright.hls.kernel.signs import absorb_negations
from tilewright.hls.kernel.simplify import simplify
from tilewright.hls.kernel.sums import map_sums
from tilewright.hls.kernel.traced import Traced
from tilewright.hls.targets import TARGETS
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.source import mistake

Multipliers = Literal["auto", "mixed", "dsp", "logic"]
MULTIPLIERS = get_args(Multipliers)
MOST_II, MOST_CHANNELS = 4096, 1 << 20
SMALL_LUTS, SMALL_DSPS = 3000, 8
"""A kernel within these is placed tightly, so none of its wires is long."""
CROSSING_LUTS = 1.5
"""The wire that takes a value to many lanes is as slow as so many LUTs."""


def compile_kernel(
    traced: Traced,
    platform: Platform,
    *,
    lanes: int = 1,
    channels: int = 1,
    multipliers: str = "auto",
    ii: int = 1,
    margin: float = 0,
    ragged: Ragged | None = None,
) -> Pipeline:
    """Optimise and schedule a kernel.

    A beat holds `lanes` consecutive tokens, and token `t` belongs to channel `t % channels`. `multipliers`
    puts products in DSP blocks ("dsp"), in adders ("logic"), or each where it is cheaper ("auto"). "mixed" is "auto"
    with fewer DSP blocks: adders take the few bits by which an operand overhangs one. A beat enters every `ii`
    cycles, which lets operations share operators; or less often, if feedback needs longer.
    Stages leave `margin` nanoseconds of the period unused, as far as the slowest operation allows.
    With `ragged`, history runs on across beats that are only partly live: `Datapath` says how.
    """
    if platform.target not in TARGETS:
        raise CompileError(f"The target must be one of {', '.join(TARGETS)}, not {platform.target!r}.")
    if not 0 < platform.clock_mhz < math.inf:
        raise CompileError(f"The clock must be above 0 MHz, not {platform.clock_mhz:g}.")
    if multipliers not in MULTIPLIERS:
        raise CompileError(f"multipliers must be one of {', '.join(MULTIPLIERS)}, not {multipliers!r}.")
    if lanes < 1:
        raise CompileError(f"lanes must be 1 or more, not {lanes}.")
    for name, count, most in (("channels", channels, MOST_CHANNELS), ("ii", ii, MOST_II)):
        if not isinstance(count, numbers.Integral) or not 1 <= count <= most:
            raise CompileError(f"{name} must be a whole number from 1 to {most:,}, not {count!r}.")
    for node in ordered(traced.graph):
        if isinstance(node.op, ops.Delay | ops.State):
            check_depth(
                f"{node.line}: this {node.op.kind}",
                node.op.tokens * channels // lanes,
                "Shorten it, or use fewer channels.",
            )
    if channels % lanes and (kept := next((n for n in traced.graph if isinstance(n.op, ops.Update)), None)):
        raise mistake(
            f"With {lanes} lanes, this state would have to change {lanes} times in a clock.",
            f"Use one lane, or give each lane channels of its own: channels={channels + -channels % lanes}.",
            kept.line,
        )
    pipeline = Pipeline(
        traced, platform, lanes, channels, multipliers, {}, shared=False, ii=ii, ragged=ragged
    )
    pipeline.check_clock()
    if not pipeline.bodies and pipeline.dsps <= SMALL_DSPS and pipeline.luts <= SMALL_LUTS:
        pipeline.target = pipeline.target.for_chains(platform.clock_mhz)
    pipeline.place(margin)
    return pipeline


class Pipeline:
    """A compiled kernel. It takes a beat every `ii` cycles."""

    def __init__(
        self,
        traced: Traced,
        platform: Platform,
        lanes: int,
        channels: int,
        multipliers: str,
        bodies: dict[Traced, Pipeline],
        *,
        shared: bool,
        ii: int = 1,
        ragged: Ragged | None = None,
    ) -> None:
        self.traced, self.platform, self.lanes, self.channels = traced, platform, lanes, channels
        self.target, self.ii = TARGETS[platform.target], ii
        self.distance = max(channels // lanes, 1)
        """Beats from one token of a channel to its next."""
        self.budget = 1000 / platform.clock_mhz - self.target.register
        """The nanoseconds that a stage has for logic."""

        graph = simplify(map_products(simplify(traced.graph), self.target, multipliers))
        late = _cascades(graph) if shared else set()
        self._late = {node.op for node in late}
        graph = absorb_negations(
            map_sums(graph, self.target, multipliers, late, ii, few_levels=traced.shallow)
        )
        graph = trim(graph)
        self.windowed = ragged is Ragged.BEATS and suits_window(graph, traced, lanes, channels)
        self.tentative = ragged is not None and not self.windowed
        self.graph = unroll(graph, lanes, channels, windowed=self.windowed)
        self.live = demand(self.graph)
        self.stale = holding_data(self.graph) if traced.lag else set()
        """Among these is the history that reset leaves as it is."""
        self.crowded = (
            crowding(self.graph, self.stale) if traced.lag and not self.target.copies_drivers else set()
        )
        """The operations that have a copy of their control signal. If there are any, so has each delay line."""

        self.bodies = bodies
        """Every shared kernel under the top one, each after those that it calls."""
        for body in (node.op.body for node in self.live if isinstance(node.op, KernelCall)):
            if body not in bodies:
                bodies[body] = Pipeline(body, platform, 1, 1, multipliers, bodies, shared=True)

    @property
    def latency(self) -> int:
        """Cycles from a beat to its results."""
        return self.traced.module.latency if self.traced.module else self.schedule.latency

    @property
    def can_pause(self) -> bool:
        """Whether `enable` may go low. A Verilog module that has none would run on."""
        return all(module.can_pause for module in self.traced.modules)

    @property
    def register_bits(self) -> int:
        """About how many flip-flops the pipeline has, history apart."""
        total = self.schedule.register_bits
        for cell in self.schedule.cells:
            if isinstance(cell.op, KernelCall):
                total += self.bodies[cell.op.body].register_bits
            elif cell.node:
                total += cell.timing.latency * self.live[cell.node].bit_length()
        return total

    @property
    def dsps(self) -> int:
        """Its products in DSP blocks, before any share one. Those of shared kernels do not count."""
        return sum(isinstance(node.op, ops.Mul) for node, mask in self.live.items() if mask)

    @property
    def luts(self) -> int:
        """An estimate, likewise."""
        built = ((node, mask) for node, mask in self.live.items() if mask and node.args)
        return sum(node.op.luts(node, mask) for node, mask in built if not node.op.is_wiring)

    def bits(self, node: Node) -> int:
        """The width of the hardware's result for `node`."""
        if isinstance(node.op, KernelCall):
            return sum(type.bits for type in node.op.body.outputs.values())
        return self.live[node].bit_length()

    def datapath(self) -> wiring.Component:
        """A fresh copy of the hardware. `Datapath` describes its ports."""
        return Datapath(self)

    def report(self) -> report.Json:
        """What the compiler decided, as JSON values."""
        return report.describe(self)

    def _slowest(self) -> tuple[float, Node | None]:
        """The longest that any one operation takes, and its node."""
        slowest, culprit = self.target.lut, None
        for pipeline in (self, *self.bodies.values()):
            for node, mask in pipeline.live.items():
                passive = node.op.is_wiring or isinstance(node.op, KernelCall | CallResult)
                if mask and node.args and not passive:
                    delay, _, exit, _ = node.op.timing(node, mask, self.target, 0)
                    if max(delay, exit) >= slowest:
                        slowest, culprit = max(delay, exit), node
        return slowest, culprit

    def check_clock(self) -> None:
        """Refuse a clock that the slowest single operation cannot meet."""
        slowest, culprit = self._slowest()
        if slowest <= self.budget + SLACK:
            return
        fastest = math.floor(1000 / (slowest + self.target.register))
        problem = (
            f"{self.traced.name} cannot run at {self.platform.clock_mhz:g} MHz on {self.platform.target}"
        )
        fix = f"The fastest possible clock is {fastest} MHz."
        if culprit is None or (culprit.line and not culprit.line.path):
            raise CompileError(f"{problem}. {fix}")
        if isinstance(culprit.op, ops.Mul):
            fix += " With multipliers=logic it may be faster."
        what = f"this line's {culprit.op.label} takes about {slowest + self.target.register:.1f} ns"
        raise mistake(f"{problem}, because {what}.", fix, culprit.line)

    def place(self, margin: float = 0) -> None:
        """Schedule the shared kernels, and then this one."""
        budget = max(self.budget - margin, self._slowest()[0]) if margin else self.budget
        for pipeline in (*self.bodies.values(), self):
            pipeline.budget = budget
            pipeline._schedule()

    def _schedule(self) -> None:
        def body(call: KernelCall) -> Body:
            return Body(self.bodies[call.body].latency, self.bodies[call.body].offsets)

        cells = find_cells(self.graph, self.live, self.target, self.budget, body, self.crowded)
        inputs = {cell.op: cell for cell in cells if isinstance(cell.op, ops.Input)}
        late = {cell.node for key, cell in inputs.items() if cell.node and key in self._late}
        far = crossings(self.graph, self.lanes, cells)
        for cell in cells:
            if isinstance(cell.op, ops.State):
                cell.timing = state_timing(self.distance * cell.op.tokens, self.target, self.budget)
            elif cell in far:
                delay = cell.timing.delay + CROSSING_LUTS * self.target.lut
                cell.timing = cell.timing._replace(delay=min(delay, max(self.budget, cell.timing.delay)))
        self.placement = place(cells, self.budget, self.target, ii=self.ii, distance=self.distance)
        self.ii = self.placement.ii
        self.schedule = schedule(cells, self.budget, late, self.placement)
        stages = {word: self.schedule.stage[cell] for word, cell in inputs.items()}
        self.offsets: list[int] = [stages.get(word, 0) for word in self.traced.words]
        """The stage at which each input word enters."""


def _cascades(graph: Graph) -> set[Node]:
    """The inputs that are only added to something computed, and so can arrive late."""
    readers = uses(graph)
    return {
        arg
        for node in ordered(graph)
        if isinstance(node.op, ops.Linear)
        and any(not isinstance(a.op, ops.Input) or not is_shift(f) for a, f in node.op.terms(node.args))
        for arg, factor in node.op.terms(node.args)
        if isinstance(arg.op, ops.Input) and readers[arg] == 1 and is_shift(factor)
    }
