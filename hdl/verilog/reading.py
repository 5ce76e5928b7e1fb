"""From Amaranth's elaborated design to a netlist."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import NamedTuple

from amaranth.hdl import ClockDomain, Fragment, Instance, Shape, Signal, Value
from amaranth.hdl._ast import Statement
from amaranth.hdl._ir import RequirePosedge
from amaranth.hdl._mem import MemoryInstance

from tilewright.errors import CompileError
from tilewright.hdl.verilog import netlist as parts
from tilewright.hdl.verilog.logic import Logic
from tilewright.hdl.verilog.messages import message
from tilewright.hdl.verilog.netlist import Bits, Clock, Module, Net, Netlist, constant
from tilewright.hdl.verilog.parts import KNOWN
from tilewright.hdl.verilog.statements import Statements
from tilewright.hdl.verilog.values import Values

Domains = Mapping[str, ClockDomain]


class _Driver(NamedTuple):
    """What one domain of one module makes of the bits in `mask` of a signal. A cell's output has no `value`."""

    module: Module
    mask: int
    value: Bits = ()
    clock: Clock | None = None
    clear: Bits = ()


def read(
    top: Fragment, name: str, ports: Mapping[str, tuple[Signal, str]], *, reset: bool, plain_flops: bool
) -> Netlist:
    """`ports` have their directions. A domain that nothing defines adds a clock to them, and a `reset`."""
    reader = _FragmentReader(name, reset, plain_flops)
    for port, (signal, direction) in ports.items():
        reader.net(signal).name = port
        reader.netlist.ports[reader.net(signal)] = direction
    top._propagate_domains_up()
    reader.read(top, reader.netlist.modules[0], {})
    reader.connect()
    return reader.netlist


class _FragmentReader:
    def __init__(self, name: str, reset: bool, plain_flops: bool) -> None:
        self.netlist, self._reset, self._plain_flops = Netlist(name), reset, plain_flops
        self._nets: dict[int, Net] = {}
        self._outside: dict[str, ClockDomain] = {}
        self._drivers: dict[Net, list[_Driver]] = defaultdict(list)

    def net(self, signal: Signal) -> Net:
        if signal.duid not in self._nets:
            self._nets[signal.duid] = self.netlist.net(signal.name, len(signal), signal.init, signal.attrs)
        return self._nets[signal.duid]

    def read(self, fragment: Fragment, module: Module, domains: Domains) -> None:
        domains = {**domains, **fragment.domains}
        logic = Logic(self.netlist, module, self._plain_flops)
        values = Values(logic, self.net, partial(self._domain, domains))
        for domain, statements in fragment.statements.items():
            self._statements(statements, None if domain == "comb" else values.domain(domain), module, values)
        for place, (child, name, _) in enumerate(fragment.subfragments):
            name = f"unit{place}" if name is None else name
            if isinstance(child, MemoryInstance):
                self._memory(child, name, module, values)
            elif isinstance(child, Instance):
                self._instance(child, name, module, values)
            elif type(child) is Fragment:
                module.children.append(inner := Module(name, module))
                self.netlist.modules.append(inner)
                self.read(child, inner, domains)
            elif not isinstance(child, RequirePosedge):
                raise CompileError(f"{name} is a pad, which a generated design cannot hold. Make it a port.")

    def connect(self) -> None:
        """A signal with several drivers is put together from a net for each run of bits."""
        for net, drivers in self._drivers.items():
            if self.netlist.ports.get(net) == "input":
                raise CompileError(f"{net.name} is an input, so nothing inside may drive it.")
            if len(drivers) == 1:
                self._drive(net, drivers[0])
                continue
            whole, driven = list(constant(net.init, len(net.bits))), 0
            for driver in drivers:
                if driven & driver.mask:
                    places = " and ".join(".".join(m.name for m in each.module.path()) for each in drivers)
                    raise CompileError(f"{net.name} is driven twice, in {places}. Keep one of the drivers.")
                driven |= driver.mask
                for start, stop in _runs(driver.mask):
                    part = self.netlist.net(f"{net.name}_from{start}", stop - start, net.init >> start)
                    self._drive(part, driver._replace(value=driver.value[start:stop]))
                    whole[start:stop] = part.bits
            self._drive(net, _Driver(drivers[0].module, driven, tuple(whole)))

    def _drive(self, net: Net, driver: _Driver) -> None:
        self.netlist.drivers[net] = driver.module
        if driver.clock:
            driver.module.registers.append(parts.FlipFlop(net, driver.clock, driver.value, driver.clear))
        elif driver.value:
            driver.module.wires[net] = driver.value

    def _domain(self, domains: Domains, name: str) -> ClockDomain:
        if name not in domains and name not in self._outside:
            domain = self._outside[name] = ClockDomain(name, reset_less=not self._reset)
            self.netlist.ports |= {
                self.net(wire): "input" for wire in (domain.clk, domain.rst) if wire is not None
            }
        domain = domains.get(name) or self._outside[name]
        if domain.rst is not None:
            self.netlist.resets.add(self.net(domain.rst))
        return domain

    def _clock(self, domain: ClockDomain) -> Clock:
        return Clock(f"{domain.clk_edge}edge", self.net(domain.clk).bits)

    def _statements(
        self, statements: list[Statement], domain: ClockDomain | None, module: Module, values: Values
    ) -> None:
        clock = domain and self._clock(domain)
        reset = values.bits(domain.rst) if domain and domain.rst is not None else ()

        def flag(statement: Statement) -> Net:
            running = self.netlist.net("running", 1)
            module.messages.append(message(statement, running.bits, clock, values))
            return running

        reader = Statements(values, domain is not None, flag)
        for net, value in reader.results(statements).items():
            if net not in reader.signals:
                self._drive(net, _Driver(module, 1, value))
                continue
            clear = () if reader.signals[net].reset_less else reset
            if clear and domain and not domain.async_reset:
                value, clear = values.logic.select(clear, constant(net.init, len(value)), value), ()
            self._drivers[net].append(_Driver(module, reader.masks[net], value, clock, clear))

    def _output(self, target: Value, name: str, module: Module, values: Values) -> Net:
        """The net that a memory or an instance drives, for `target`."""
        signal = target if isinstance(target, Signal) else Signal(len(target), name=name)
        if signal is not target:
            self._statements([target.eq(signal)], None, module, values)
        self._drivers[self.net(signal)].append(_Driver(module, (1 << len(signal)) - 1))
        return self.net(signal)

    def _memory(self, memory: MemoryInstance, name: str, module: Module, values: Values) -> None:
        def clock(domain: str) -> Clock:
            return self._clock(values.domain(domain))

        width, depth = Shape.cast(memory._data.shape).width, memory._data.depth
        if not width or not depth:
            return
        writes = [
            parts.WritePort(
                clock(port._domain),
                values.bits(port._addr),
                self._lanes(*map(values.bits, (port._en, port._data))),
            )
            for port in memory._write_ports
        ]
        reads = [
            parts.ReadPort(
                None if port._domain == "comb" else clock(port._domain),
                values.bits(port._addr),
                self._output(port._data, f"{name}_word", module, values),
                values.bits(port._en),
                [writes[index] for index in port._transparent_for],
            )
            for port in memory._read_ports
        ]
        contents = () if writes else memory._data._init._raw
        module.memories.append(parts.Memory(name, width, depth, contents, memory._attrs, writes, reads))

    def _lanes(self, enables: Bits, data: Bits) -> list[parts.WriteLane]:
        """Neighbours whose enables are one wire are one lane. Yosys takes many minutes over hundreds of lanes."""
        width, lanes = len(data) // len(enables), []
        for _, group in groupby(range(len(enables)), lambda lane: self._origin(enables[lane])):
            together = list(group)
            start, stop = together[0] * width, (together[-1] + 1) * width
            lanes.append(parts.WriteLane((enables[together[0]],), start, data[start:stop]))
        return lanes

    def _origin(self, bit: int) -> int:
        """The bit that `bit` is assigned, if the statements that have been read tell, and else itself."""
        if isinstance(net := self.netlist.sources[bit], Net):
            place = bit - net.bits[0]
            for driver in self._drivers.get(net, ()):
                if driver.value and not driver.clock and driver.mask >> place & 1:
                    return driver.value[place]
        return bit

    def _instance(self, instance: Instance, name: str, module: Module, values: Values) -> None:
        inputs, outputs = {}, {}
        for port, (value, direction) in instance.ports.items():
            if not isinstance(value, Value):
                raise CompileError(
                    f"{name}.{port} is a pad, which a generated design cannot hold. Use a Signal."
                )
            if len(value) and direction == "i":
                inputs[port] = values.bits(value)
            elif len(value):
                outputs[port] = self._output(value, f"{name}_{port}", module, values)
        if instance.type == KNOWN:
            same = values.logic.operation("==", inputs["word"], inputs["word"], width=1)
            module.wires[outputs["known"]] = values.logic.operation("===", same, (1,))
        else:
            made = parts.Instance(name, instance.type, instance.parameters, instance.attrs, inputs, outputs)
            module.instances.append(made)


def _runs(mask: int) -> Iterator[tuple[int, int]]:
    """Where each run of ones starts and stops."""
    while mask:
        lowest = mask & -mask
        carried = mask + lowest
        yield lowest.bit_length() - 1, (carried & -carried).bit_length() - 1
        mask &= carried
