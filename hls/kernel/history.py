"""The hardware that remembers earlier beats: `delay`, `position` and `state`."""

from __future__ import annotations

from amaranth.hdl import Const, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

from tilewright.hdl.ram import ram


class History:
    """The state of one pipeline stage. It moves on `step`, and goes back to its start on `restart`.

    `restart` includes reset. Storage that cannot be reset in one cycle is masked until it has filled.
    `reads` is high in each firing, where some do not `step`.
    """

    def __init__(
        self,
        m: Module,
        step: Value,
        restart: Value,
        stage: int,
        shift_register: int,
        reads: Value | None = None,
    ) -> None:
        self._m, self._stage, self._shift_register, self._reads = m, stage, shift_register, reads
        self._step, self._restart = Signal(name=f"step_s{stage}"), Signal(name=f"restart_s{stage}")
        m.d.comb += [self._step.eq(step), self._restart.eq(restart)]
        self._full: dict[int, Value] = {}
        self._counters: dict[tuple[int, ...], Signal] = {}

    def delay(self, value: Value, beats: int, name: str, *, cleared: bool = True) -> Value:
        """`value` as it was `beats` steps ago. Before that it is zero if `cleared`, and otherwise anything."""
        if not cleared:
            if beats > self._shift_register:
                value = self._in_ram(value, beats - 1, name, ram(len(value), 1 << (beats - 2).bit_length()))
                beats = 1
            return self._in_registers(value, beats, f"{name}_line")
        if beats == 2:
            value = self._register(value, f"{name}_1")
        elif beats > 2:
            store = self._in_registers if beats <= self._shift_register else self._in_ram
            value = Mux(self._has_filled(beats - 1), store(value, beats - 1, name), 0)[: len(value)]
        return self._register(value, name)

    def keep(
        self,
        value: Value,
        reader: History,
        distance: int,
        initial: int,
        *,
        clocked: bool,
        cleared: bool = True,
    ) -> tuple[Value, Value]:
        """Store `value` for `reader` to see `distance` steps on. Gives what it reads, and whether that is stored yet.

        With `clocked`, the word read comes a cycle later.
        """
        if distance == 1 and not cleared:
            return self._in_registers(value, 1, f"state_s{self._stage}"), Const(1)
        if distance == 1:
            register = Signal(len(value), name=f"state_s{self._stage}", reset_less=True)
            self._update(register, value, initial)
            return register, Const(1)
        ring = Memory(shape=len(value), depth=distance, init=[])
        self._m.submodules += ring
        write, read = ring.write_port(), ring.read_port(domain="sync" if clocked else "comb")
        self._m.d.comb += [
            write.addr.eq(self.counter(distance, 0, 1)),
            write.data.eq(value),
            write.en.eq(self._step),
            read.addr.eq(reader.counter(distance, 0, 1)),
        ]
        if clocked:
            self._m.d.comb += read.en.eq(reader._step if reader._reads is None else reader._reads)
        return read.data, reader._has_filled(distance)

    def counter(self, period: int, first: int, step: int, divisor: int = 1) -> Signal:
        """`(first + steps * step) // divisor % period`."""
        if (key := (period, first, step, divisor)) not in self._counters:
            count = self._counters[key] = Signal(range(period), name=f"count_s{self._stage}", reset_less=True)
            whole, part = divmod(step, divisor)
            following = count + whole % period
            if part:
                following += self.counter(divisor, first, part) >= divisor - part
            if period.bit_count() > 1 and (whole, part) == (1, 0):
                following = Mux(count == period - 1, 0, following)
            elif period.bit_count() > 1:
                following = Mux(following >= period, following - period, following)
            self._update(count, following, first // divisor % period)
        return self._counters[key]

    def _update(self, register: Signal, value: Value, initial: int = 0) -> None:
        self._m.d.sync += register.eq(Mux(self._restart, initial, Mux(self._step, value, register)))

    def _register(self, value: Value, name: str) -> Signal:
        register = Signal(len(value), name=name, reset_less=True)
        self._update(register, value)
        return register

    def _has_filled(self, depth: int) -> Value:
        if depth not in self._full:
            seen = Signal(range(depth + 1), name=f"seen_s{self._stage}", reset_less=True)
            full = self._full[depth] = Signal(name=f"filled_s{self._stage}", reset_less=True)
            self._update(seen, seen + 1)
            self._update(full, full | (seen == depth - 1))
        return self._full[depth]

    def _in_registers(self, value: Value, depth: int, name: str) -> Value:
        with self._m.If(self._step):
            for index in range(depth):
                register = Signal(len(value), name=f"{name}_{index + 1}", reset_less=True)
                self._m.d.sync += register.eq(value)
                value = register
        return value

    def _in_ram(self, value: Value, depth: int, name: str, ring: Memory | None = None) -> Value:
        """`ring` may be longer than `depth`."""
        ring = self._m.submodules[f"{name}_ram"] = ring or Memory(shape=len(value), depth=depth, init=[])
        write, read = ring.write_port(), ring.read_port()
        self._m.d.comb += [
            write.addr.eq(self.counter(ring.depth, 0, 1)),
            write.data.eq(value),
            write.en.eq(self._step),
            read.addr.eq(self.counter(ring.depth, ring.depth - depth + 1, 1)),
            read.en.eq(self._step),
        ]
        return read.data
