"""The control blocks: what software sees of a design."""

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hls.interface.design import READING_BITS
from tilewright.soc import register_map as at
from tilewright.soc.axi.lite import LitePort
from tilewright.soc.axi.settings import in_ram, in_registers, suit_ram
from tilewright.soc.axi.signals import lite_signature
from tilewright.soc.register_map import RegisterMap


class _Control(wiring.Component):
    """The settings and probe counters that every design has.

    `bus` is an AXI4-Lite slave with the timing of `LitePort`. `settings.NAME` carries each register, and `probes`
    takes a bit for each counter, which shows it 2 cycles later. `readings` takes a word for each status register, and
    its bit of `restarts` pulses a cycle after a write to it.
    """

    def __init__(self, registers: RegisterMap, members: dict[str, wiring.Member]) -> None:
        self._map = registers
        shapes = {r.name: Out(Shape(r.type.width, r.type.signed)) for _, r in registers.settable}
        shared = {"bus": In(lite_signature()), "settings": Out(wiring.Signature(shapes))}
        count = len(registers.readings)
        shared |= {"readings": In(READING_BITS).array(count), "restarts": Out(count)}
        super().__init__(shared | {"probes": In(len(registers.counters))} | members)

    def attach(self, m: Module, bus: wiring.PureInterface, core: wiring.Component) -> None:
        """In the parent `m`, join it to the top module's `bus` and to the settings and probes of `core`."""
        wiring.connect(m, wiring.flipped(bus), self.bus)
        m.d.comb += self.probes.eq(core.probes)
        for slot, word in zip(self._map.readings, self.readings, strict=True):
            m.d.comb += [word.eq(getattr(core.readings, slot.name)), core.restarts.eq(self.restarts)]
        for slot in self._map.settings:
            m.d.comb += getattr(core.settings, slot.name).eq(getattr(self.settings, slot.name))

    def _give(self, m: Module, values: list[Value]) -> None:
        for slot, value in zip(self._map.settings, values, strict=True):
            m.d.comb += getattr(self.settings, slot.name).eq(value)

    def _add_counters(self, m: Module, port: LitePort, *, counting: Value, clear: Value) -> None:
        seen = Signal.like(self.probes)
        m.d.sync += seen.eq(self.probes & counting.replicate(len(seen)))
        for slot, event in zip(self._map.counters, seen, strict=True):
            _add_counter(m, port, slot.name, slot.offset, slot.width, event, clear)
        for slot, word, restart in zip(self._map.readings, self.readings, self.restarts, strict=True):
            port.show(slot.offset, word)
            m.d.sync += restart.eq(port.written(slot.offset))


class JobControl(_Control):
    """Starts the jobs of a memory design and reports their end, one job at a time.

    Beside the ports of `_Control`: `start` goes to the core, and `done` and `refused` come from it; `quiet`,
    `read_error` and `write_error` come from the master, and `failed` stays high from either error to the next start.

    With the start write accepted in cycle t, `start` pulses in t + 1. The job ends in the first cycle after
    `done` or `refused` in which `quiet` is high, and `cycles` counts from t + 1 to that one, both included.
    On the bench's memory that is 7 more than the cycles from `start` to the last write word being taken, or
    8 if that word spills into one more beat. The done bit is set 1 cycle after the end, and `irq` 2.

    With `lut_ram`, what software writes is kept in distributed RAM, with the timing of `settings.in_ram`.
    """

    def __init__(self, registers: RegisterMap, *, lut_ram: bool = False) -> None:
        self._lut_ram = lut_ram
        inputs = dict.fromkeys(["done", "refused", "quiet", "read_error", "write_error"], In(1))
        inputs |= (
            {"fault_line": In(at.LINE_BITS)}
            if any(s.offset == at.ERROR_LINE for s in registers.fixed)
            else {}
        )
        super().__init__(registers, inputs | dict.fromkeys(["start", "failed", "irq"], Out(1)))

    def elaborate(self, platform: None) -> Module:
        m = Module()
        port = LitePort(m, self.bus)
        busy, draining, finished, began = Signal(), Signal(), Signal(), Signal()
        legal, launch, ending = Signal(reset_less=True), Signal(), Signal()
        illegal, refused, read_error, write_error = Signal(), Signal(), Signal(), Signal()
        global_enable, irq_enable, irq_status = Signal(), Signal(), Signal()

        def bit_written(offset: int) -> Value:
            return port.written(offset) & self.bus.wstrb[0]

        settable, idle = self._map.settable, ~busy
        if self._lut_ram and suit_ram(settable):
            values, all_legal = in_ram(m, port, settable, take=idle, about_to_take=ending)
        else:
            values, all_legal, _ = in_registers(m, port, settable, take=idle, reset=False)
        self._give(m, values)
        m.d.comb += [
            launch.eq(bit_written(at.CONTROL) & self.bus.wdata[0] & ~busy),
            ending.eq(draining & self.quiet),
        ]
        m.d.sync += [legal.eq(all_legal), self.start.eq(launch & legal), began.eq(launch)]
        m.d.sync += self.irq.eq(global_enable & irq_status)

        for flag, event in [
            (draining, self.done | self.refused),
            (refused, self.refused),
            (read_error, self.read_error),
            (write_error, self.write_error),
            (self.failed, self.read_error | self.write_error),
        ]:
            with m.If(event):
                m.d.sync += flag.eq(1)
        for flag, offset in [(global_enable, at.GLOBAL_ENABLE), (irq_enable, at.IRQ_ENABLE)]:
            with m.If(bit_written(offset)):
                m.d.sync += flag.eq(self.bus.wdata[0])
            port.show(offset, flag)
        with m.If(bit_written(at.IRQ_STATUS) & self.bus.wdata[0]):
            m.d.sync += irq_status.eq(0)
        with m.If(port.read(at.CONTROL)):
            m.d.sync += finished.eq(0)
        with m.If(ending):
            m.d.sync += [busy.eq(0), draining.eq(0), finished.eq(1)]
            with m.If(irq_enable):
                m.d.sync += irq_status.eq(1)
        with m.If(launch):
            m.d.sync += [busy.eq(1), draining.eq(~legal), illegal.eq(~legal)]
            m.d.sync += Cat(finished, refused, read_error, write_error, self.failed).eq(0)

        port.show(at.CONTROL, Cat(busy, finished, ~busy))
        port.show(at.IRQ_STATUS, irq_status)
        status = Cat(illegal, refused, read_error, write_error)
        if "fault_line" in self.signature.members:
            port.show(at.ERROR_LINE, line := Mux(illegal, 0, self.fault_line))
            status = Cat(status, Const(0, 2), line.any())
        port.show(at.STATUS, status)
        # The counters run one cycle late, so that their clear and enable come straight from registers.
        was_busy = Signal()
        m.d.sync += was_busy.eq(busy)
        _add_counter(m, port, "cycles", at.CYCLES, at.CYCLE_BITS, was_busy, began)
        self._add_counters(m, port, counting=busy, clear=began)
        port.finish()
        return m


class StreamControl(_Control):
    """Holds the settings of a design that runs from reset, and adds `changed` to the ports of `_Control`.

    With a write accepted in cycle t, `settings` has the new value and `changed` pulses in t + 3. While any
    setting is illegal, nothing is passed on and `status` says so. Each write is passed on by itself.

    If the map has `commit`, only a write of 1 there passes them on. That waits while the core is `applying`
    earlier ones, and is left to the next commit if a setting is written meanwhile.
    """

    def __init__(self, registers: RegisterMap) -> None:
        self._commits = any(slot.offset == at.COMMIT for slot in registers.fixed)
        super().__init__(registers, {"changed": Out(1)} | ({"applying": In(1)} if self._commits else {}))

    def elaborate(self, platform: None) -> Module:
        m = Module()
        port = LitePort(m, self.bus)
        stored, take, illegal = Signal(), Signal(), Signal()
        values, legal, written = in_registers(m, port, self._map.settable, take=take, reset=True)
        self._give(m, values)
        due = stored
        if self._commits:
            under_way = take | self.changed | self.applying
            asked, waiting = (
                port.written(at.COMMIT) & self.bus.wstrb[0] & self.bus.wdata[0],
                stored & ~written,
            )
            written, due = asked | (waiting & under_way), waiting & ~under_way
            port.show(at.COMMIT, stored | under_way)
        m.d.sync += [stored.eq(written), take.eq(due & legal), self.changed.eq(take), illegal.eq(~legal)]
        port.show(at.STATUS, illegal)
        self._add_counters(m, port, counting=Const(1), clear=Const(0))
        port.finish()
        return m


def _add_counter(
    m: Module, port: LitePort, name: str, offset: int, width: int, event: Value, clear: Value
) -> None:
    count = Signal(width, name=name)
    with m.If(clear):
        m.d.sync += count.eq(0)
    with m.Elif(event):
        m.d.sync += count.eq(count + 1)
    port.show(offset, count)
