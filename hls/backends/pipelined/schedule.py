"""Gives each node, read and write of a step its stage.

Writes are as early as their operands allow. Reads are as late as that allows, so a step waits for the one before it
only as long as their recurrence takes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from tilewright.hls.analysis.banking import Banking
from tilewright.hls.analysis.uses import feeding
from tilewright.hls.backends.pipelined.operators import logic_delay, needs_operator, operator_of
from tilewright.hls.backends.pipelined.sites import Access, Fetch, Read
from tilewright.hls.backends.pipelined.steps import Step
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Buffer, Place, Role
from tilewright.hls.ir.graph import Node, Operation, Timing
from tilewright.hls.kernel import Pipeline
from tilewright.hls.targets import TARGETS
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.types import Type

INTERLOCK_LUTS = 5
"""The levels of logic from an address or a flag to the stall that it causes."""
LEAST_SHARED_LATENCY = 4
"""A shorter operator is no larger than the multiplexers that would share it."""
FEW_USES, MOST_USES = 4, 16
"""Of one operator. A LUT or two can choose among the few, and more need the time for a wider choice."""
Time = tuple[int, float]
"""A stage, and nanoseconds into it."""


class StepSchedule:
    """If the program has lanes, `rivals` counts the pipelines that have each operator.

    One that several have gets the time to be shared, unless a float goes round the loop by way of it.
    Stages leave `margin` nanoseconds of the period unused, down to the time of a RAM. Operators keep their own.
    """

    def __init__(
        self,
        step: Step,
        live: Mapping[Node, int],
        platform: Platform,
        rivals: Mapping[Operation, int] | None,
        margin: float = 0,
    ) -> None:
        self.step, self.live, self.platform, self.target = step, live, platform, TARGETS[platform.target]
        self.budget = 1000 / platform.clock_mhz - self.target.register
        self.budget = max(self.budget - margin, min(self.budget, self.target.ram))
        self.nodes = [node for node in step.nodes if live[node]]
        self.writes = [site for site in step.writes if isinstance(site.store, Buffer) or live[site.store]]
        self.reads = [site for site in step.reads if live[site.value] or site.store is step.part]
        self.nodes += [site.value for site in self.reads if not live[site.value]]
        self.written = Counter(site.store for site in self.writes)
        self.users: dict[Node | Buffer, list[Access]] = defaultdict(list)
        """The reads and then the writes of each variable and buffer."""
        for site in (*self.reads, *self.writes):
            self.users[site.store].append(site)
        self._fetches = {site.value: site for site in self.reads}
        self.costs = {node: self._cost(node) for node in self.nodes}
        self.has_lanes = rivals is not None
        self._muxed = self._mux_delays(rivals or {})
        self._needs = {site: self._operands(site) for site in self.writes}
        self._after = {site: self._must_follow(site) for site in self.writes}
        self._groups = self._bank_groups()
        self.start: dict[Node, int] = {}
        self.ready: dict[Node, Time] = {}
        self.stage: dict[Access, int] = {}
        self._earliest = dict.fromkeys(self.nodes, 0)
        self._place()

    def type(self, node: Node) -> Type:
        """Of the wires that carry `node`."""
        bits = self.live[node].bit_length()
        return node.type if node.format or not 0 < bits < node.width else Type(bits, signed=False)

    def operator(self, node: Node) -> Pipeline:
        operands = tuple(arg if arg.is_const else self.type(arg) for arg in node.args)
        return operator_of(node.op, operands, self.type(node).width, self.platform)

    def is_pipelined(self, node: Node) -> bool:
        """Whether it has an operator with registers of its own."""
        return needs_operator(node.op) and self.costs[node].latency > 0

    def is_steady(self, node: Node) -> bool:
        """Whether it holds still while this pipeline runs, and so serves at any stage."""
        return not node.args and not (isinstance(node.op, Read) and node.op.variable in self.written)

    def _cost(self, node: Node) -> Timing:
        target, op = self.target, node.op
        if not node.args or op.is_wiring:
            return Timing(0)
        if needs_operator(op):
            delay = logic_delay(operator := self.operator(node))
            return Timing(self.budget, operator.latency, target.lut) if delay is None else Timing(delay)
        if not isinstance(op, Fetch):
            # An operation's wires are as wide as its operands' live bits, which may be fewer than their ranges need.
            args = [
                arg if arg.is_const else ex.variable("", (self.type(arg).low, self.type(arg).high))
                for arg in node.args
            ]
            return op.timing(node.on(args), self.live[node], target, self.budget)
        if op.buffer.place is Place.REGISTERS:
            return Timing(0 if node.args[0].is_const else target.choice(op.buffer.size))
        if op.buffer.place is Place.MEMORY:
            # The search of the cache takes a whole stage, and then a word gives one of its elements.
            return Timing(self.budget, 1, min(target.ram + target.choice(8), self.budget))
        written, reach = op.buffer in self.written, self._fetches[node].reach
        exit = target.ram + target.choice(len(reach.banks if reach else ()) * (1 + written))
        return Timing(
            self.interlock_delay if written or op.buffer.is_input else target.lut, 1, min(exit, self.budget)
        )

    def _mux_delays(self, rivals: Mapping[Operation, int]) -> dict[Node, float]:
        carried = {
            site.value
            for site in self.reads
            if isinstance(site.store, Node) and site.store.format and site.store in self.written
        }
        for node in self.nodes if rivals else ():
            carried |= set() if carried.isdisjoint(node.args) else {node}
        own = (node for node in self.nodes if rivals.get(node.op, 0) > 1 and node not in carried)
        return {
            node: self.target.choice(FEW_USES if rivals[node.op] <= FEW_USES else MOST_USES)
            for node in own
            if self.costs[node].latency >= LEAST_SHARED_LATENCY
        }

    @property
    def interlock_delay(self) -> float:
        return min(INTERLOCK_LUTS * self.target.lut, self.budget)

    def _when(self, nodes: Iterable[Node], delay: float, least: int = 0) -> Time:
        """The first time at which something that takes `delay` can start."""
        stage, time = max([(least, 0.0), *(self.ready.get(node, (0, 0.0)) for node in nodes)])
        return (stage + 1, 0.0) if time and time + delay > self.budget + 1e-9 else (stage, time)

    def _operands(self, site: Access) -> list[tuple[Node, float]]:
        """Of a write, with the time that each needs in its stage."""
        needs = [(site.value, self.target.lut), (self.step.enables[site], self.target.gate(6))]
        if isinstance(site.store, Buffer) and site.in_ram:
            rivals = sum(other.writes and site.shares_a_bank(other) for other in self.users[site.store])
            needs[0] = site.value, self.target.lut + self.target.choice(rivals + site.store.is_input)
        needs += [(site.mask, self.target.gate(6))] if site.mask else []
        search = self.budget if site.in_memory else self.interlock_delay
        return needs + ([(site.address, search)] if site.address else [])

    def overlap(self, a: Access, b: Access) -> bool:
        """Whether one step may use both."""
        return self.step.logic.overlap(a.when, b.when)

    def _must_follow(self, site: Access) -> list[tuple[Access, int]]:
        """The reads and earlier writes that a write must not pass, each with the stages that must lie between."""
        users = self.users[site.store]
        if not site.address:
            puts = self.users[self.step.puts[site]] if site in self.step.puts else []
            return [(other, 0) for other in (*puts, *(user for user in users if not user.writes))]
        return [
            (other, site.in_ram)
            for other in users[: users.index(site)]
            if (not site.avoids(other) if site.in_ram and other.writes else not site.differs(other))
            and self.overlap(site, other)
        ]

    def _bank_groups(self) -> list[list[Access]]:
        """Neighbours that take their banks in turn. They can share a RAM's port only if they have one stage."""
        groups: list[list[Access]] = []
        for buffer, users in self.users.items():
            own: list[list[Access]] = []
            for site in users if isinstance(buffer, Buffer) and Banking.of(buffer).count > 1 else ():
                fits = (
                    g
                    for g in own
                    if all(o.writes == site.writes and site.avoids(o) and site.moves_with(o) for o in g)
                )
                if (group := next(fits, None)) is None:
                    own.append(group := [])
                group.append(site)
            groups += [
                group for group in own if any(a.shares_a_bank(b) for a in group for b in group if a is not b)
            ]
        return groups

    def _forward(self) -> None:
        for node in self.nodes:
            delay, latency, exit, _ = self.costs[node]
            muxed = self._when(node.args, self._muxed[node])[0] + 1 if node in self._muxed else 0
            self.start[node], time = self._when(node.args, delay, max(self._earliest[node], muxed))
            self.ready[node] = (self.start[node] + latency, exit if latency else time + delay)
        self.stage = {site: self.start[site.value] for site in self.reads}
        least = {
            site: max(self._when([node], delay)[0] for node, delay in needs)
            for site, needs in self._needs.items()
        }
        # Stores that no load of the step waits for share a stage, so that no step finds the write port taken.
        unread = [users for users in self.users.values() if users[0].in_ram and users[0].writes]
        for group in (*unread, *(group for group in self._groups if group[0].writes)):
            least |= dict.fromkeys(group, max(least[site] for site in group))
        for site in self.writes:
            self.stage[site] = max(
                [least[site], *(self.stage[other] + gap for other, gap in self._after[site])]
            )

    def _backward(self, writes: Iterable[Access], *, hold_addresses: bool = False) -> dict[Node, int]:
        """The last stage at which each node can start, for `writes` to keep theirs."""
        due: dict[Node, Time] = {}
        latest = {}

        def by(node: Node, time: Time) -> None:
            due[node] = min(due.get(node, time), time)

        for site in writes:
            for node, delay in self._needs[site]:
                by(node, (self.stage[site], self.budget - delay))
            if hold_addresses and site.address:
                by(site.address, (self.ready[site.address][0], self.budget))
            for read in self.users[site.store] if site.address else ():
                if not read.writes and self.overlap(site, read):
                    by(read.value, (self.stage[site], self.budget))
        for node in (node for node in reversed(self.nodes) if node in due):
            (delay, latency, exit, _), (stage, time) = self.costs[node], due[node]
            if (exit if latency else delay) > time + 1e-9:
                stage, time = stage - 1, self.budget
            latest[node] = max(stage - latency, self.start[node])
            operands = latest[node], max((self.budget if latency else time) - delay, 0)
            if node in self._muxed:
                operands = latest[node] - 1, self.budget - self._muxed[node]
            for arg in node.args:
                by(arg, operands)
        return latest

    def _place(self) -> None:
        step = self.step
        self._forward()
        # A variable is read when its recurrence needs it. What goes only to a buffer can wait for that.
        latest = self._backward(self.writes, hold_addresses=True) | self._backward(
            site for site in self.writes if not site.address
        )
        variables = [
            site for site in self.reads if not site.address and site.store not in (step.part, step.state)
        ]
        for read in (site for site in variables if site.store in self.written):
            own = (site for site in self.users[read.store] if site.writes)
            looped = [
                self.stage[s] for s in own if any(n.op == read.value.op for n in ex.in_order([s.value]))
            ]
            self._earliest[read.value] = min([latest.get(read.value, 0), *looped])
        self._forward()
        self._delay_shifts(variables)
        self._delay_loads()
        self._shorten_sums()
        faults = self._when((flag for flag, _ in step.faults), self.target.gate(len(step.faults)))[0]
        self.last = max([faults, *self.stage.values(), *(stage for stage, _ in self.ready.values())])
        """The stage at which a step's faults count."""
        # Tokens leave there too, so they keep their order, and none follows a fault.
        yields = (
            site for site in self.writes if isinstance(site.store, Buffer) and site.store.role is Role.TAIL
        )
        self.stage |= dict.fromkeys(yields, self.last)

    def _delay_shifts(self, variables: list[Access]) -> None:
        """Reads a variable that is on no recurrence, as in a sliding window, in the stage that writes it."""
        sources: dict[Node, list[Node]] = {}
        for read in (site for site in self.reads if not site.address):
            writes = [site for site in self.users[read.store] if site.writes]
            sources[read.value] = [node for site in writes for node, _ in self._needs[site]]
        steering = feeding(sources, [self.step.read(self.step.part), self.step.read(self.step.state)])
        shifts = [
            read
            for read in variables
            if read.store in self.written and read.value not in steering
            if read.value not in feeding(sources, sources[read.value])
        ]
        for _ in shifts:
            due = {
                read.value: max(self.stage[site] for site in self.users[read.store] if site.writes)
                for read in shifts
            }
            if all(self._earliest[node] >= stage for node, stage in due.items()):
                return
            self._earliest |= due
            self._forward()

    def _delay_loads(self) -> None:
        """Makes each load as late as no write has to wait for, and those of a group as late as each other."""
        soonest, latest = dict(self.start), self._backward(self.writes, hold_addresses=True)
        self._earliest |= {site.value: latest.get(site.value, 0) for site in self.reads if site.address}
        for group in ([site.value for site in group] for group in self._groups if not group[0].writes):
            stage = max(min(self._earliest[node] for node in group), *(soonest[node] for node in group))
            self._earliest |= dict.fromkeys(group, stage)
        self._forward()

    def _shorten_sums(self) -> None:
        """Delays the load of a float accumulator until its adder needs it, which shortens the recurrence."""
        floats = [s for s in self.writes if isinstance(s.store, Buffer) and s.store.element_type.is_float]
        others, before = [site for site in self.writes if site not in floats], dict(self._earliest)
        spans: dict[tuple[Access, Access], int] = {}
        for write in floats:
            same = [
                site for site in self.users[write.store] if not site.writes and site.address is write.address
            ]
            same = [read for read in same if read.value in ex.in_order([write.value])]
            latest = self._backward([write, *others], hold_addresses=True) if same else {}
            for read in same:
                spans[read, write] = self.stage[write] - self.stage[read]
                if latest.get(read.value, 0) > self.stage[read] + 1:
                    self._earliest[read.value] = max(self._earliest[read.value], latest[read.value])
        if self._earliest == before:
            return
        self._forward()
        self._delay_loads()
        # One of two recurrences that feed each other gains only at the other's cost.
        if any(self.stage[write] - self.stage[read] > span + 1 for (read, write), span in spans.items()):
            self._earliest = before
            self._forward()

    def knows(self, node: Node, stage: int) -> bool:
        """Whether `node` comes early enough to stall `stage`."""
        return self.is_steady(node) or self.ready[node] <= (stage, self.budget - self.interlock_delay + 1e-9)
