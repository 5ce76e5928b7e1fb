"""A graph's hardware with its controller, which serves what the nodes left in their `Site`."""

from collections.abc import Mapping, Sequence

from amaranth.hdl import Cat, ClockDomain, ClockSignal, DomainRenamer, Module, ResetSignal, Signal, Value
from amaranth.lib import stream, wiring

from tilewright.hdl.dma import Arbiter
from tilewright.hdl.streams import fired, link
from tilewright.hls.builder.live_settings import Commit, from_ports
from tilewright.hls.graph.derived import Derived, shape_of
from tilewright.hls.graph.graph import Edge, Graph
from tilewright.hls.graph.wiring import Site, build_graph
from tilewright.hls.interface.design import Design
from tilewright.hls.targets import TARGETS

PROCESSES = "processes"
"""The submodule that holds the nodes."""


class GraphCore(wiring.Component):
    """Has the ports of `Design.signature`. The controller adds no latency to a stream, and 3 cycles to a job."""

    def __init__(self, design: Design, graph: Graph, depths: Mapping[Edge, int], *, serial: bool) -> None:
        self.design, self.graph, self.depths, self.serial = design, graph, depths, serial
        super().__init__(design.signature)

    def elaborate(self, platform: None) -> Module:
        m, design = Module(), self.design
        written = {register.name: getattr(self.settings, register.name) for register in design.registers}
        latched = {
            r.name: Signal(shape_of(r.type), name=f"{r.name}_latched", reset_less=True)
            for r in design.registers
        }
        target, period = TARGETS[design.platform.target], 1000 / design.platform.clock_mhz
        chain = int(
            (period - target.register) / (target.adder(design.platform.address_bits) + target.lut / 4)
        )
        m.submodules.derived = derived = Derived(written if design.uses_memory else latched, chain=chain)
        site, processes = Site(derived), Module()
        ports = build_graph(processes, self.graph, site, self.depths)
        for port in design.streams:
            if port in design.inputs:
                link(m, getattr(self.inputs, port.name), site.streams[port.name])
            else:
                link(m, site.streams[port.name], getattr(self.outputs, port.name))
        probes = Cat(Cat(site.probes[probe]).any() for probe in design.probes)
        for number, reading in enumerate(design.readings):
            m.d.comb += site.restarts[reading.name].eq(self.restarts[number])
            if not design.uses_memory:
                m.d.comb += getattr(self.readings, reading.name).eq(site.readings[reading.name])
        if design.uses_memory:
            self._run_jobs(m, site, processes, probes)
            return m
        m.submodules[PROCESSES] = processes
        m.d.comb += self.probes.eq(probes)
        if site.gates or design.readings:
            links = [port for sides in ports.values() for side in sides for port in side]
            empty = self._idle(m, [port.valid for port in links] + site.busy)
        if design.readings:
            m.d.comb += self.idle.eq(empty)
        held = {
            r.name
            for node in self.graph.nodes
            if node not in site.followers
            for expr in node.expressions()
            for r in expr.registers()
        }
        moved = Cat(latched[name] != value for name, value in written.items() if name in held).any()
        stale, changed = Signal(name="stale", init=bool(site.gates)), self.changed
        if design.platform.settings == "ports":
            from_ports(m, self.graph, site.followers, written)
            changed = moved & ~derived.restart
        elif design.commits:
            m.submodules.live = live = Derived(written, chain=chain)
            commit, pending = (
                Commit(m, self.graph, ports, self.depths, site.followers, live),
                Signal(name="pending"),
            )
            changed = pending & live.settled & moved & ~derived.restart
            m.d.comb += [
                live.restart.eq(self.changed),
                commit.start.eq(pending & live.settled & ~moved & ~stale),
                self.applying.eq(pending | commit.busy),
            ]
            m.d.sync += pending.eq(self.changed | (pending & ~commit.start))
        if site.gates:
            self._change_between_frames(m, site, empty, links, stale, changed)
            with m.If(derived.restart):
                m.d.sync += [latched[name].eq(value) for name, value in written.items()]
        return m

    def _run_jobs(self, m: Module, site: Site, processes: Module, probes: Value) -> None:
        """Holds every node in reset between jobs, and lets them go once the derived values have settled."""
        derived, finished, busy, halted = site.value, site.finished, Signal(), Signal(init=1)
        # A domain of its own, since `ResetInserter` would reach neither shared modules nor a kernel's history.
        m.domains.job = domain = ClockDomain(local=True)
        m.d.comb += [domain.clk.eq(ClockSignal()), domain.rst.eq(ResetSignal() | halted)]
        m.submodules[PROCESSES] = DomainRenamer("job")(processes)
        readers = [port for _, port in sorted(site.readers, key=lambda pair: pair[0])]
        for name, shape, clients in (
            ("read", self.design.read, readers),
            ("write", self.design.write, site.writers),
        ):
            if name == "write" and len(clients) == 1:
                wiring.connect(m, clients[0], wiring.flipped(self.write))
            elif shape and clients:
                arbiter = Arbiter(shape, clients, reads=name == "read")
                m.submodules[f"{name}_arbiter"] = DomainRenamer("job")(arbiter)
                wiring.connect(m, arbiter.port, wiring.flipped(getattr(self, name)))
                finished = finished + [arbiter.idle] * (name == "write")
                m.d.comb += site.asked.eq(arbiter.idle) if name == "write" else []

        if self.design.can_fault:
            with m.If(self.done | self.start):
                m.d.sync += self.fault_line.eq(site.fault_line)
        for reading in self.design.readings:
            # The nodes go back into reset after a job, and software reads these then.
            with m.If(~halted | self.start):
                m.d.sync += getattr(self.readings, reading.name).eq(site.readings[reading.name])
        ends = Cat(finished).all() | Cat(site.stopped).any() if site.stopped else Cat(finished).all()
        broken = Cat(derived(check.margin) < 0 for check in self.design.checks).any()
        if site.refuses:
            broken |= Cat(site.refuses).any()
        m.d.comb += [derived.restart.eq(self.start), self.done.eq(busy & ends)]
        if self.design.ring or self.design.follows_memory:
            m.d.comb += [site.written.eq(self.written), site.failed.eq(self.failed)]
        m.d.comb += site.pause.eq(Cat(site.results_wait * self.serial).any())
        m.d.sync += [
            self.refused.eq(busy & derived.settled & broken & ~self.refused),
            busy.eq(self.start | (busy & ~self.done & ~self.refused)),
            halted.eq(~(busy & derived.settled) | broken | self.done),
            self.probes.eq(probes & (~halted).replicate(len(probes))),
        ]

    def _idle(self, m: Module, active: Sequence[Value]) -> Value:
        """High once none of `active` has been for a while."""
        # A token is never out of sight, on no port of any node, for longer than the slowest node takes.
        hidden = max(node.latency for node in self.graph.nodes) + 2
        quiet, moved = Signal(range(hidden + 1), init=hidden), Signal()
        m.d.sync += moved.eq(Cat(active).any())
        with m.If(moved):
            m.d.sync += quiet.eq(0)
        with m.Elif(quiet != hidden):
            m.d.sync += quiet.eq(quiet + 1)
        return (quiet == hidden) & ~moved

    def _change_between_frames(
        self,
        m: Module,
        site: Site,
        empty: Value,
        links: Sequence[stream.Interface],
        stale: Signal,
        changed: Value,
    ) -> None:
        """After a register is written, the next frame waits until the graph is empty and the new values are in.

        So every node sees the same values for a whole frame, and frames follow with no gap while none is written.
        """
        derived = site.value
        between, offered = (Cat(each).all() for each in zip(*site.gates, strict=True))
        due, may_go = stale, ~stale
        if site.unfinished:
            # An open group needs more packets under the old values. They come singly, each once all has stopped.
            due = stale & ~(unfinished := Cat(site.unfinished).any())
            may_go = ~stale | (unfinished & self._idle(m, [fired(port) for port in links]))
        m.d.sync += [
            derived.restart.eq(due & empty & between & ~derived.restart),
            stale.eq(changed | (stale & ~derived.restart)),
        ]
        m.d.comb += site.go.eq(may_go & derived.settled & between & offered)
