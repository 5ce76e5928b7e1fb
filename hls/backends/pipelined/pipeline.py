"""One pipeline in hardware. It starts a step in each clock in which no interlock holds."""

import re
from collections.abc import Callable, Mapping, Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib.memory import Memory

from tilewright.hls.backends.pipelined.interlocks import Interlock, perhaps
from tilewright.hls.backends.pipelined.operators import as_logic, needs_operator
from tilewright.hls.backends.pipelined.predicates import Holds
from tilewright.hls.backends.pipelined.schedule import StepSchedule
from tilewright.hls.backends.pipelined.sharing import SharedOperator, Use
from tilewright.hls.backends.pipelined.sites import Access, Read
from tilewright.hls.backends.pipelined.storage import BankWriter, BufferStorage, one_of
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import (
    Buffer,
)
from tilewright.hls.ir.graph import Node
from tilewright.hls.ir.wires import fit


def plain_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", name)


class StepPipeline:
    """Adds itself to `m`. It runs while `active`. `variable` gives the register of a variable."""

    def __init__(
        self,
        m: Module,
        plan: StepSchedule,
        locks: Sequence[Interlock],
        active: Value,
        variable: Callable[[Node], Value],
        storages: Mapping[Buffer, BufferStorage],
        shared: Mapping[Use, SharedOperator],
    ) -> None:
        self.m, self.plan, self.variable, self.storages = m, plan, variable, storages
        self.name = name = f"p{plan.step.number}"
        self.shared, self.busy = shared, Signal(name=f"{name}_busy")
        """Whether it had a step in the last cycle."""
        stages = range(plan.last + 1)
        self.valid = [Signal(name=f"{name}_valid{stage}") for stage in stages]
        self.advance: list[Value] = [Const(1)]
        """Whether what is in each stage moves on."""
        for stage in reversed(stages):
            stalls = any(lock.stage == stage for lock in locks)
            self.advance.insert(0, Signal(name=f"{name}_advance{stage}") if stalls else self.advance[0])
        self._values: dict[tuple[Node, int], Signal] = {}
        self._conditions: dict[int, dict[int, Value]] = {
            stage: {0: Const(0), 1: Const(1)} for stage in stages
        }
        self._foreseen: dict[tuple[int, int], Value] = {}
        self._ports: dict[Buffer, list[list[list[Access]]]] = {}
        """For each copy of a RAM and each of its fetchers, the reads that use it."""
        self._later: list[tuple[Signal, int, int]] = []
        self._misses: dict[Access, Value] = {}
        self.waits_for_input: list[Value] = []

        m.d.comb += self.valid[0].eq(active)
        m.d.sync += self.busy.eq(Cat(self.valid).any())
        for stage in stages[1:]:
            with m.If(self.advance[stage]):
                m.d.sync += self.valid[stage].eq(self.fires(stage - 1))
        reads = {site.value: site for site in plan.reads}
        for node in (node for node in plan.nodes if not plan.is_steady(node)):
            result = Signal(self._shape(node), name=self._name(node))
            m.d.comb += result.eq(self._read(reads[node]) if node in reads else self._compute(node))
            self._values[node, plan.ready[node][0]] = result
        for chosen, when, stage in self._later:
            m.d.comb += chosen.eq(self.valid[stage] & self.holds(when, stage))
        # Of two writes that want one port, the later stage's wins.
        for site in sorted(plan.writes, key=plan.stage.__getitem__):
            self._write(site)
        for stage in sorted({lock.stage for lock in locks}):
            stalls = Cat(self._stalls(lock) for lock in locks if lock.stage == stage)
            m.d.comb += self.advance[stage].eq(self.advance[stage + 1] & ~stalls.any())

    def fires(self, stage: int) -> Value:
        return self.valid[stage] & self.advance[stage]

    def fault_line(self) -> Value:
        """The line of the first fault of the step that is leaving, or 0."""
        faults = [
            (self.at(flag, self.plan.last), Const(fault.line.number)) for flag, fault in self.plan.step.faults
        ]
        return (
            Mux(self.fires(self.plan.last), one_of([(Const(1), Const(0)), *faults[::-1]]), 0)
            if faults
            else Const(0)
        )

    def _name(self, node: Node) -> str:
        """That of the user's variable, if one holds it."""
        if name := node.op.variable.op.kind if isinstance(node.op, Read) else self.plan.step.names.get(node):
            return f"{self.name}_{plain_name(name)}"
        return f"{self.name}_{'call' if isinstance(node.op, ops.Apply) else node.op.kind}{len(self._values)}"

    def _shape(self, node: Node) -> Shape:
        type = self.plan.type(node)
        return Shape(type.width, type.signed)

    def at(self, node: Node, stage: int) -> Value:
        """`node`, of the step that is at `stage`."""
        if node.is_const or node not in self.plan.ready:
            return Const(node.low, Shape(node.width, node.signed))
        if self.plan.is_steady(node):
            return self.variable(node.op.variable if isinstance(node.op, Read) else node)
        for later in range(self.plan.ready[node][0] + 1, stage + 1):
            if (node, later) not in self._values:
                before = self._values[node, later - 1]
                name = f"{self._values[node, self.plan.ready[node][0]].name}_s{later}"
                self._values[node, later] = held = Signal(before.shape(), name=name, reset_less=True)
                with self.m.If(self.advance[later]):
                    self.m.d.sync += held.eq(before)
        return self._values[node, stage]

    def holds(self, when: int, stage: int) -> Value:
        def choose(flag: Node, yes: Value, no: Value) -> Value:
            self.m.d.comb += (result := Signal(name=f"{self.name}_when")).eq(
                Mux(self.at(flag, stage), yes, no)
            )
            return result

        return self.plan.step.logic.fold(when, choose, self._conditions[stage])

    def foreseen(self, when: int, stage: int) -> Value:
        """`holds`, from a register if the stage before has time to work it out. A stall has far to go."""
        plan, flags = self.plan, list(self.plan.step.logic.tested(when))
        due = (stage - 1, plan.budget - plan.target.gate(len(flags)))
        if len(flags) < 2 or not stage or any(plan.ready.get(flag, due) > due for flag in flags):
            return self.holds(when, stage)
        if (when, stage) not in self._foreseen:
            early = self.holds(when, stage - 1)
            self._foreseen[when, stage] = held = Signal(name=f"{self.name}_when_s{stage}", reset_less=True)
            with self.m.If(self.advance[stage]):
                self.m.d.sync += held.eq(early)
        return self._foreseen[when, stage]

    def _compute(self, node: Node) -> Value:
        stage = self.plan.start[node]
        if isinstance(node.op, Holds):
            return self.holds(node.op.condition, stage)
        if self.plan.is_pipelined(node):
            return self._operator(node)
        args = [self.at(arg, stage) for arg in node.args]
        if needs_operator(node.op):
            return as_logic(self.plan.operator(node), {f"a{n}": arg for n, arg in enumerate(args)})
        return node.op.logic(node, args, self.plan.type(node).width)

    def _operator(self, node: Node) -> Value:
        m, first, last = self.m, self.plan.start[node], self.plan.ready[node][0]
        pipeline = self.plan.operator(node)
        in_step = self.advance[first + 1] is self.advance[last] and (
            pipeline.can_pause or self.advance[last] is self.advance[-1]
        )
        name, moves = (
            f"{self.name}_{pipeline.traced.name}{len(self._values)}",
            self.advance[last if in_step else -1],
        )
        ports = {f"a{n}": arg for n, arg in enumerate(node.args) if f"a{n}" in pipeline.traced.inputs}
        if shared := self.shared.get((self.plan, node)):
            operator = shared.operator
            shared.operands.append(
                (self.valid[first - 1], {p: self.at(arg, first - 1) for p, arg in ports.items()})
            )
            shared.controls.append((self.advance[first], self.fires(first), moves))
        else:
            m.submodules[name] = operator = pipeline.datapath()
            m.d.comb += [getattr(operator.i, port).eq(self.at(arg, first)) for port, arg in ports.items()]
            m.d.comb += [operator.i_valid.eq(self.fires(first)), operator.enable.eq(moves)]
        if in_step:
            return operator.o.y
        gives = operator.o_valid & self.busy if shared else operator.o_valid
        # Some of its stages may hold while others go on. So it runs free, and its results wait for their steps.
        bits = (last - first).bit_length()
        m.submodules[f"{name}_results"] = results = Memory(shape=len(operator.o.y), depth=1 << bits, init=[])
        write, read = results.write_port(), results.read_port(domain="comb")
        given, taken = Signal(bits, name=f"{name}_given"), Signal(bits, name=f"{name}_taken")
        m.d.sync += [given.eq(given + gives), taken.eq(taken + self.fires(last))]
        m.d.comb += [
            write.addr.eq(given),
            write.data.eq(operator.o.y),
            write.en.eq(gives),
            read.addr.eq(taken),
        ]
        return Mux(given == taken, operator.o.y, read.data)

    def _read(self, site: Access) -> Value:
        plan, buffer, stage = self.plan, site.store, self.plan.stage[site]
        if isinstance(buffer, Node):
            return self.variable(buffer)
        assert site.address and site.reach
        storage, address = self.storages[buffer], self.at(site.address, stage)
        if not site.in_ram:
            return (
                storage.registers[site.address.low % buffer.size]
                if site.address.is_const
                else storage.element(address)
            )
        port, users = self._fetcher(site, self._ports.setdefault(buffer, []))
        alike = [
            each
            for each in self._ports[buffer][port]
            if each[0].reach and each[0].reach.banks == site.reach.banks
        ]
        fetcher = storage.fetcher(port, site.reach.banks, alike.index(users))
        chosen = Signal(name=f"{self.name}_chosen")
        self._later.append(
            (chosen, perhaps(plan, site.when, stage) if len(users) > 1 or site.in_memory else 1, stage)
        )
        self._misses[site] = fetcher.misses
        fetcher.hurried += [chosen] * (not plan.step.takes_turns)
        fetcher.users.append((chosen, self.valid[stage] & self.advance[stage + 1], address))
        if site.in_memory or not any(
            other.writes and plan.stage[other] - stage >= site.steps_from(other) and site.shares_a_bank(other)
            for other in plan.users[buffer]
        ):
            return fetcher.data
        if fetcher.newest is None:
            fetcher.newest = Signal.like(fetcher.data, name_suffix="_newest")
        return fetcher.newest

    def _fetcher(self, site: Access, ports: list[list[list[Access]]]) -> tuple[int, list[Access]]:
        """Adds a read to the first copy of its RAM that has room. Gives that, and the reads that share its fetcher.

        Reads of one stage that no step makes together share a fetcher. Fetchers that never want one bank share a copy.
        """
        plan, stage = self.plan, self.plan.stage[site]

        def instead_of(other: Access) -> bool:
            alike = (
                plan.stage[other] == stage
                and site.reach
                and other.reach
                and site.reach.banks == other.reach.banks
            )
            return bool(alike) and not plan.step.logic.overlap(
                *(perhaps(plan, s.when, stage) for s in (site, other))
            )

        def beside(other: Access) -> bool:
            return site.avoids(other) if plan.stage[other] == stage else not site.shares_a_bank(other)

        for number, port in enumerate([*ports, []]):
            for users in [*port, []]:
                if all(map(instead_of, users)) and all(
                    beside(o) for each in port if each is not users for o in each
                ):
                    ports += [port] * (not port)
                    port += [users] * (not users)
                    users.append(site)
                    return number, users
        raise AssertionError

    def _write(self, site: Access) -> None:
        plan, stage = self.plan, self.plan.stage[site]
        chosen, value = (
            self.valid[stage] & self.at(plan.step.enables[site], stage),
            self.at(site.value, stage),
        )
        if isinstance(site.store, Node):
            with self.m.If(chosen & self.advance[stage]):
                self.m.d.sync += self.variable(site.store).eq(value)
        elif site.address:
            storage, others = (
                self.storages[site.store],
                (s for s in plan.users[site.store] if s.writes and s is not site),
            )
            alone = not any(
                site.avoids(s) if plan.stage[s] == stage else not site.shares_a_bank(s) for s in others
            )
            values, banks = (
                ([value], site.reach.banks)
                if site.reach
                else ([value] * storage.banking.count, storage.every_bank)
            )
            address = fit(self.at(site.address, stage), storage.banking.address_type.width, False)
            mask = fit(self.at(site.mask, stage), site.store.lanes, False) if site.mask else None
            storage.writers.append(
                BankWriter(chosen, chosen & self.advance[stage], address, values, banks, alone, mask)
            )

    def _stalls(self, lock: Interlock) -> Value:
        wants = self.valid[lock.stage] & self.foreseen(lock.when, lock.stage)
        address = self.at(lock.address, lock.stage) if lock.address else None
        if (site := lock.cached) and isinstance(site.store, Buffer):
            if site.writes:
                return wants & self.storages[site.store].refuses
            self.waits_for_input.append(wants & self._misses[site])
            return self.waits_for_input[-1]
        if lock.input:
            storage = self.storages[lock.input]
            missing = ~storage.is_loaded & (1 if address is None else address >= storage.loaded)
            self.waits_for_input.append(wants & missing)
            return self.waits_for_input[-1]
        clashes = [
            self.valid[rival.stage]
            & self.foreseen(rival.when, rival.stage)
            & (self.at(rival.address, rival.stage) == address if rival.address else 1)
            for rival in lock.rivals
        ]
        return wants & Cat(clashes).any()
