"""One pipeline in hardware. It starts a step in each clock in which no interlock holds."""

from collections.abc import Callable, Mapping, Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib.memory import Memory

from tilewright.hls.procedures.interlocks import Interlock, perhaps
from tilewright.hls.procedures.program import Array
from tilewright.hls.procedures.schedule import Schedule
from tilewright.hls.procedures.sharing import SharedOperator, Use
from tilewright.hls.procedures.steps import Site
from tilewright.hls.procedures.storage import Storage, Write, one_of
from tilewright.hls.procedures.terms import BINARY, Term


class StepPipeline:
    """Adds itself to `m`. It runs while `active`. `variable` gives the register of a variable."""

    def __init__(
        self,
        m: Module,
        plan: Schedule,
        locks: Sequence[Interlock],
        active: Value,
        variable: Callable[[Term], Value],
        storages: Mapping[Array, Storage],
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
        self._values: dict[tuple[Term, int], Value] = {}
        self._conditions: dict[int, dict[int, Value]] = {
            stage: {0: Const(0), 1: Const(1)} for stage in stages
        }
        self._foreseen: dict[tuple[int, int], Value] = {}
        self._ports: dict[Array, list[list[Site]]] = {}
        self._later: list[tuple[Signal, int, int]] = []
        self.waits_for_input: list[Value] = []

        m.d.comb += self.valid[0].eq(active)
        m.d.sync += self.busy.eq(Cat(self.valid).any())
        for stage in stages[1:]:
            with m.If(self.advance[stage]):
                m.d.sync += self.valid[stage].eq(self.fires(stage - 1))
        reads = {site.value: site for site in plan.reads}
        for term in (term for term in plan.terms if not plan.is_steady(term)):
            result = Signal(self._shape(term), name=f"{name}_{term.op}{len(self._values)}")
            m.d.comb += result.eq(self._read(reads[term]) if term in reads else self._compute(term))
            self._values[term, plan.ready[term][0]] = result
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

    def _shape(self, term: Term) -> Shape:
        type = self.plan.type(term)
        return Shape(type.width, type.signed)

    def at(self, term: Term, stage: int) -> Value:
        """`term`, of the step that is at `stage`."""
        if term.is_const:
            return Const(term.low)
        if self.plan.is_steady(term):
            return self.variable(term.detail if term.op == "read" else term)
        for later in range(self.plan.ready[term][0] + 1, stage + 1):
            if (term, later) not in self._values:
                before = self._values[term, later - 1]
                name = f"{self.name}_{term.op}{len(self._values)}_s{later}"
                self._values[term, later] = held = Signal(before.shape(), name=name, reset_less=True)
                with self.m.If(self.advance[later]):
                    self.m.d.sync += held.eq(before)
        return self._values[term, stage]

    def holds(self, when: int, stage: int) -> Value:
        def choose(flag: Term, yes: Value, no: Value) -> Value:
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

    def _compute(self, term: Term) -> Value:
        stage = self.plan.start[term]
        if term.op == "when":
            return self.holds(term.detail[1], stage)
        if term.op in ("call", "mul"):
            return self._operator(term)
        args = [self.at(arg, stage) for arg in term.args]
        if term.op == "select":
            return Mux(*args)
        if term.format:
            return args[0] ^ term.format.sign_bit if term.op == "negate" else args[0][:-1]
        if term.op in ("shl", "shr") and term.args[1].is_const:
            return (
                args[0].shift_left(term.args[1].low)
                if term.op == "shl"
                else args[0].shift_right(term.args[1].low)
            )
        return BINARY[term.op][1](*args) if term.op in BINARY else args[0]

    def _operator(self, term: Term) -> Value:
        m, first, last = self.m, self.plan.start[term], self.plan.ready[term][0]
        pipeline, in_step = self.plan.pipeline(term), self.advance[first + 1] is self.advance[last]
        name, moves = (
            f"{self.name}_{pipeline.traced.name}{len(self._values)}",
            self.advance[last if in_step else -1],
        )
        ports = {f"a{n}": arg for n, arg in enumerate(term.args) if not arg.is_const}
        if shared := self.shared.get((self.plan, term)):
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

    def _read(self, site: Site) -> Value:
        plan, array, stage = self.plan, site.store, self.plan.stage[site]
        if not isinstance(array, Array) or not site.address:
            return self.variable(site.value.detail)
        storage, address = self.storages[array], self.at(site.address, stage)
        if array.in_registers:
            return (
                storage.registers[site.address.low % array.size]
                if site.address.is_const
                else storage.element(address)
            )
        # Reads of one stage that no step makes together share a port.
        ports, when = self._ports.setdefault(array, []), perhaps(plan, site.when, stage)
        free = (
            number
            for number, users in enumerate(ports)
            if all(
                plan.stage[u] == stage and not plan.step.logic.both(when, perhaps(plan, u.when, stage))
                for u in users
            )
        )
        if (number := next(free, len(ports))) == len(ports):
            ports.append([])
        port = storage.port(number)
        chosen = Signal(name=f"{self.name}_chosen")
        self._later.append((chosen, when if ports[number] else 1, stage))
        ports[number].append(site)
        port.users.append((chosen, self.valid[stage] & self.advance[stage + 1], address))
        if not any(write.store is array and plan.stage[write] > stage for write in plan.writes):
            return port.element
        if port.newest is None:
            port.newest = Signal.like(port.element, name_suffix="_newest")
        return port.newest

    def _write(self, site: Site) -> None:
        stage = self.plan.stage[site]
        chosen, value = (
            self.valid[stage] & self.at(self.plan.step.enables[site], stage),
            self.at(site.value, stage),
        )
        if isinstance(site.store, Array) and site.address:
            write = Write(
                chosen, chosen & self.advance[stage], self.at(site.address, stage), value, site.fills
            )
            self.storages[site.store].writes.append(write)
        elif isinstance(site.store, Term):
            with self.m.If(chosen & self.advance[stage]):
                self.m.d.sync += self.variable(site.store).eq(value)

    def _stalls(self, lock: Interlock) -> Value:
        wants = self.valid[lock.stage] & self.foreseen(lock.when, lock.stage)
        address = self.at(lock.address, lock.stage) if lock.address else None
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
