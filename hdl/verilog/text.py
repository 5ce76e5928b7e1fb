"""A netlist as Verilog modules.

Logic is continuous assignments, and only a register or a memory is a `reg`. So a simulator's X spreads as far as it
could in hardware, where an `if` would hide it.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import count, pairwise

from amaranth.hdl import Const

from tilewright.hdl.verilog.expressions import Expressions, Precedence, vector
from tilewright.hdl.verilog.names import OWN, Names, identifier
from tilewright.hdl.verilog.netlist import (
    Attributes,
    Bits,
    Clock,
    FlipFlop,
    Instance,
    Memory,
    Message,
    Module,
    Net,
    Netlist,
    WritePort,
)

QUARTUS = "ALTERA_RESERVED_QIS"
"""A macro that Quartus defines when it synthesizes."""
LINE = 110
"""A list of more characters than this has a line for each item."""


def expressions_of(netlist: Netlist) -> dict[Module, Expressions]:
    """For each module, all the values that it reads, cut to the bits that are needed."""
    found = {module: Expressions(netlist, module) for module in netlist.modules}
    for module, expressions in found.items():
        for bits in (*module.wires.values(), *(register.value for register in module.registers)):
            expressions.use(bits, Precedence.ASSIGNED)
        for bits in _read_by_cells(module):
            expressions.use(bits, Precedence.NAMED)
        expressions.settle()
    return found


def modules(
    netlist: Netlist, expressions: Mapping[Module, Expressions], claim: Callable[[str], str]
) -> list[str]:
    """The top one first. `claim` names each of the others, from its path."""
    writers = {module: _Writer(module, expressions[module]) for module in netlist.modules}
    top = writers[netlist.modules[0]]
    top.ports |= netlist.ports
    paths = {module: module.path() for module in writers}
    for module, writer in writers.items():
        for net in [*writer.expressions.nets, *(netlist.ports if writer is top else ())]:
            driver = netlist.drivers.get(net) or (top.module if netlist.ports.get(net) == "input" else None)
            if driver is None:
                writer.undriven[net] = None
            elif driver is not module:
                down, up = paths[module], paths[driver]
                for each in down:
                    if each not in up:
                        writers[each].ports[net] = "input"
                for each in up:
                    if each not in down:
                        writers[each].ports[net] = "output"
    for module, writer in reversed(writers.items()):
        writer.children = [writers[child] for child in module.children if not writers[child].is_empty]
    written = [writer for writer in writers.values() if writer is top or not writer.is_empty]
    for writer in written:
        if writer is not top:
            writer.ports = dict(sorted(writer.ports.items(), key=lambda port: port[1]))
        writer.name_nets()
        writer.name = (
            top.module.name if writer is top else claim("_".join(m.name for m in paths[writer.module]))
        )
    return [writer.text() for writer in written]


class _Writer:
    def __init__(self, module: Module, expressions: Expressions) -> None:
        self.module, self.name = module, ""
        self.ports: dict[Net, str] = {}
        self.undriven: dict[Net, None] = {}
        self.children: list[_Writer] = []
        self._scope, self._temporaries = Names(), count()
        self._names: dict[Net, str] = {}
        self._instances: list[str] = []
        self.expressions = expressions
        self._read = self.expressions.text
        reads = [port for memory in module.memories for port in memory.reads]
        self._regs = dict.fromkeys([*(r.net for r in module.registers), *(p.data for p in reads if p.clock)])
        outputs = [net for instance in module.instances for net in instance.outputs.values()]
        self._driven = [*module.wires, *self._regs, *(port.data for port in reads), *outputs]

    @property
    def is_empty(self) -> bool:
        module = self.module
        return not (self._driven or self.children or module.memories or module.instances or module.messages)

    def name_nets(self) -> None:
        """A net that leads to a child takes the child's name too, if its own is common or like `i__valid`."""
        leads = {net: child.module.name for child in reversed(self.children) for net in child.ports}
        nets = dict.fromkeys([*self.ports, *self._driven, *self.expressions.nets, *leads])
        copies, wanted = Counter(net.name for net in nets), {}
        for net in nets:
            vague = copies[net.name] > 1 or ("__" in net.name and net not in self.ports)
            own = net in self._regs or (net in self.ports and self.module.parent is None)
            wanted[net] = identifier(
                f"{leads[net]}__{net.name}" if net in leads and vague and not own else net.name
            )
        # Paths to signals go through the children's names, which therefore come before all but the ports.
        fixed = {net: self._scope.claim(wanted[net]) for net in self.ports if self.module.parent is None}
        self._instances = [self._scope.claim(child.module.name) for child in self.children]
        fixed |= {
            n: self._scope.claim(name)
            for n, name in wanted.items()
            if n not in fixed and self._scope.is_free(name)
        }
        self._names = {net: fixed.get(net) or self._scope.claim(name) for net, name in wanted.items()}
        self.expressions.names = self._names

    def text(self) -> str:
        ports = _listed([self._names[net] for net in self.ports], "    ")
        return "\n  ".join([f"module {self.name}({ports});", *self._lines()]) + "\nendmodule\n"

    def _lines(self) -> Iterator[str]:
        module, names = self.module, self._names
        for net, name in names.items():
            declared = f"{vector(len(net.bits))}{name};"
            if net in self.ports:
                yield f"{self.ports[net]} {declared}"
            yield from _attributes(net.attributes)
            yield f"{'reg' if net in self._regs else 'wire'} {declared}"
        for net in self.undriven:
            yield f"assign {names[net]} = {_initial(net)};"
        for net, bits in module.wires.items():
            yield from self.expressions.wires(self._temporary, bits)
            yield f"assign {names[net]} = {self._read(bits)};"
        for register in module.registers:
            yield from self.expressions.wires(self._temporary, register.value)
            yield self._register(register)
        yield from self.expressions.wires(self._temporary)
        for memory in module.memories:
            yield from self._memory(memory)
        for instance in module.instances:
            yield from self._instance(instance)
        for child, name in zip(self.children, self._instances, strict=True):
            yield f"{child.name} {name} {_connected({child._names[net]: names[net] for net in child.ports})};"
        if module.messages:
            yield from ("`ifndef SYNTHESIS", *map(self._message, module.messages), "`endif")

    def _temporary(self) -> str:
        return self._scope.claim(f"_{next(self._temporaries)}_")

    def _edge(self, clock: Clock) -> str:
        return f"{clock.edge} {self._read(clock.bit)}"

    def _register(self, register: FlipFlop) -> str:
        name, edge = self._names[register.net], self._edge(register.clock)
        update = f"{name} <= {self._read(register.value)};"
        if register.clear:
            clear = self._read(register.clear)
            edge = f"{edge} or posedge {clear}"
            update = f"if ({clear}) {name} <= {_initial(register.net)}; else {update}"
        return f"{'(* keep *) ' * (f'_{OWN}_' in name)}always @({edge}) {update}"

    def _memory(self, memory: Memory) -> Iterator[str]:
        """Quartus builds a memory whose words are written in parts from flip-flops, so it gets an array for each part.

        Other tools get one array, which takes fewer block RAMs.
        """
        name = self._scope.claim(memory.name)
        if len(parts := _parts(memory)) > 1:
            yield f"`ifdef {QUARTUS}"
            for number, (start, stop) in enumerate(parts):
                yield from self._array(memory, self._scope.claim(f"{name}_lane{number}"), start, stop)
            yield "`else"
        yield from self._array(memory, name, 0, memory.width)
        yield from ["`endif"] * (len(parts) > 1)

    def _array(self, memory: Memory, name: str, low: int, high: int) -> Iterator[str]:
        """The bits of each word of `memory` from `low` to below `high`."""
        read, width = self._read, high - low

        def word(address: Bits) -> str:
            return f"{name}[{read(address) if address else 0}]"

        def part(start: int, bits: int, of: int) -> str:
            return f"[{start + bits - 1}:{start}]" * (bits < of)

        def written(port: WritePort, target: str, base: int, size: int, also: str = "") -> Iterator[str]:
            for enable, start, data in port.lanes:
                if own := data[max(low - start, 0) : max(high - start, 0)]:
                    place = part(max(start, low) - base, len(own), size)
                    yield f"  if ({also}{read(enable)}) {target}{place} <= {read(own)};"

        yield from _attributes(memory.attributes)
        yield f"reg [{width - 1}:0] {name} [{memory.depth - 1}:0];"
        if memory.contents:
            yield "initial begin"
            yield from (
                f"  {name}[{n}] = {width}'h{w % (1 << width):x};" for n, w in enumerate(memory.contents)
            )
            yield "end"
        for write in memory.writes:
            yield f"always @({self._edge(write.clock)}) begin"
            yield from written(write, word(write.address), low, width)
            yield "end"
        for port in memory.reads:
            data = self._names[port.data]
            target = data + part(low, width, memory.width)
            if not port.clock:
                yield f"assign {target} = {word(port.address)};"
                continue
            yield f"always @({self._edge(port.clock)}) if ({read(port.enable)}) begin"
            yield f"  {target} <= {word(port.address)};"
            for write in port.sees:
                same = f"{read(write.address)} == {read(port.address)} && " if port.address else ""
                yield from written(write, data, 0, memory.width, same)
            yield "end"

    def _instance(self, instance: Instance) -> Iterator[str]:
        parameters = {key: literal(value) for key, value in instance.parameters.items()}
        ports = {port: self._read(bits) for port, bits in instance.inputs.items()}
        ports |= {port: self._names[net] for port, net in instance.outputs.items()}
        yield from _attributes(instance.attributes)
        given = f"#{_connected(parameters)} " if parameters else ""
        yield f"{_escaped(instance.module)} {given}{self._scope.claim(instance.name)} {_connected(ports)};"

    def _message(self, message: Message) -> str:
        values = [
            f"$signed({self._read(bits)})" if signed else self._read(bits) for bits, signed in message.values
        ]
        when = f"({self._edge(message.clock)})" if message.clock else "*"
        action = f"$write({', '.join([literal(message.format), *values])});{' $stop;' * message.stops}"
        return f"always @{when} if ({self._read(message.when)}) begin {action} end"


def _parts(memory: Memory) -> list[tuple[int, int]]:
    """Where each part of a word starts and stops that is only ever written whole."""
    starts = {lane.start for write in memory.writes for lane in write.lanes}
    return list(pairwise(sorted({0, *starts, memory.width})))


def _read_by_cells(module: Module) -> Iterator[Bits]:
    """All that is read, but for what wires and registers are given."""
    for register in module.registers:
        yield from (register.clock.bit, register.clear)
    for memory in module.memories:
        parts = _parts(memory)
        for write in memory.writes:
            yield from (write.clock.bit, write.address)
            for enable, start, data in write.lanes:
                pieces = (
                    data[low - start : high - start]
                    for low, high in parts
                    if start <= low < start + len(data)
                )
                yield from (enable, *dict.fromkeys([data, *pieces]))
        for port in memory.reads:
            yield from (port.clock.bit if port.clock else (), port.address, port.enable)
    for instance in module.instances:
        yield from instance.inputs.values()
    for message in module.messages:
        yield from (message.clock.bit if message.clock else (), message.when)
        yield from (bits for bits, _ in message.values)


def _initial(net: Net) -> str:
    return f"{len(net.bits)}'h{net.init % (1 << len(net.bits)):x}"


def _attributes(attributes: Attributes) -> Iterator[str]:
    return (f"(* {_escaped(key)} = {literal(value)} *)" for key, value in attributes.items())


def literal(value: object) -> str:
    if isinstance(value, str):
        plain = (chr(b) if 32 <= b < 127 and chr(b) not in '"\\`' else f"\\{b:03o}" for b in value.encode())
        return f'"{"".join(plain)}"'
    if isinstance(value, float):
        return repr(value)
    if isinstance(value, int) and -(1 << 31) <= value < 1 << 31:
        return str(int(value))
    number = Const.cast(value)
    return f"{len(number)}'{'s' * number.shape().signed}h{number.value % (1 << len(number)):x}"


def _escaped(name: str) -> str:
    """A name that is not ours to change."""
    return name if identifier(name) == name else f"\\{'_'.join(name.split())} "


def _connected(wires: dict[str, str]) -> str:
    return f"({_listed([f'.{_escaped(port)}({wire})' for port, wire in wires.items()], '      ')})"


def _listed(items: list[str], indent: str) -> str:
    text = ", ".join(items)
    return text if len(text) <= LINE else "".join(f"\n{indent}{item}," for item in items)[:-1]
