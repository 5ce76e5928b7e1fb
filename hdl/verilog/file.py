"""One Verilog file: a component, and the modules that it shares among its instances."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from amaranth.hdl import ClockSignal, Fragment, Instance, ResetSignal, Signal, Value, ValueLike
from amaranth.lib import wiring

from tilewright.errors import InputError
from tilewright.hdl.verilog import reading, text
from tilewright.hdl.verilog.dsp_blocks import kept_apart
from tilewright.hdl.verilog.expressions import Expressions
from tilewright.hdl.verilog.loops import check_loops
from tilewright.hdl.verilog.memory_modules import MemoryModules
from tilewright.hdl.verilog.names import Names, identifier
from tilewright.hdl.verilog.netlist import Module, Netlist
from tilewright.hdl.verilog.parts import Foreign, Writer
from tilewright.hdl.verilog.tracing import Definition, Scope


class Shared:
    """A component that is emitted as one module, however often it is instantiated.

    With `reset=False` the module has no reset port, which suits one whose registers are all `reset_less`;
    `clock=False` is for pure logic. Only `to_verilog` can resolve the instances, so make them only
    while the platform is a `Writer`. `EnableInserter` does not reach inside.
    """

    def __init__(
        self, name: str, component: wiring.Component, *, clock: bool = True, reset: bool = True
    ) -> None:
        self.name, self.component = name, component
        self.clock, self.reset = clock, clock and reset
        self._flows = {port: flow for port, (_, flow) in _ports(component).items()}

    def instance(self, **ports: ValueLike) -> Instance:
        """A copy in the `sync` domain. Each keyword is a port, with its path joined by `_`."""
        if unknown := sorted(ports.keys() - self._flows.keys()):
            raise TypeError(f"{self.name} has the ports {', '.join(self._flows)}, not {unknown[0]}")
        wires = [(self._flows[port][0], port, value) for port, value in ports.items()]
        wires += [("i", "clk", ClockSignal())] * self.clock
        wires += [("i", "rst", ResetSignal(allow_reset_less=True))] * self.reset
        return Instance(_Reference(self), *wires)


class _Reference(str):
    """An instance's module name that leads back to its definition, even in a copy of the instance."""

    shared: Shared

    def __new__(cls, shared: Shared) -> _Reference:
        reference = super().__new__(cls, shared.name)
        reference.shared = shared
        return reference


def to_verilog(
    component: wiring.Component,
    name: str,
    *,
    memory_modules: bool = False,
    plain_flops: bool = False,
    adders_in_dsp: bool = False,
    on_foreign: Callable[[Foreign], None] = lambda module: None,
) -> str:
    """One self-sufficient file, whose top module is `name` and whose other modules start with it.

    Ports are the signature's paths joined with `_`, and `clk` and `rst` unless the component defines `sync`
    itself. Only ROMs have initial values, and with `memory_modules` not even they: see `MemoryModules`.
    `plain_flops` is that of `Logic`. With `adders_in_dsp`, those that Yosys would misread there are `kept_apart`.
    `on_foreign` is told of each instance of a module that the user wrote, which the file lacks.
    """
    if identifier(name) != name:
        raise InputError(
            f"A module name is letters, digits and underscores, such as {identifier(name)}, not {name!r}."
        )
    file = _File(name, memory_modules, plain_flops, on_foreign)
    file.add(component, file.claim(name))
    if adders_in_dsp:
        file.guard_dsp_blocks()
    return "\n".join([*file.texts(), *(file.memories.texts if file.memories else [])])


def netlist_of(component: wiring.Component, platform: Writer) -> Netlist:
    """What `to_verilog` would write. Each `elaborate` is given `platform`."""
    fragment = Fragment.get(component, platform)
    return reading.read(fragment, "top", _ports(component), reset=True, plain_flops=False)


def definition_of(module: str) -> Shared | None:
    """What the module of an instance in such a netlist stands for."""
    return module.shared if isinstance(module, _Reference) else None


class _File:
    def __init__(
        self, prefix: str, memory_modules: bool, plain_flops: bool, on_foreign: Callable[[Foreign], None]
    ) -> None:
        self._prefix, self._plain_flops, self._on_foreign = prefix, plain_flops, on_foreign
        self.claim = Names().claim
        self._netlists: dict[str, tuple[Netlist, dict[Module, Expressions]]] = {}
        """By the name of its top module, each after those that it instantiates."""
        self._order: list[str] = []
        self.memories = MemoryModules(lambda name: self.claim(f"{prefix}_{name}")) if memory_modules else None
        self._shared: dict[Shared, str] = {}

    def add(self, component: wiring.Component, name: str, *, reset: bool = True) -> None:
        fragment = Fragment.get(component, Writer())
        self._order.append(name)
        if self.memories:
            self.memories.replace_in(fragment)
        for part in _fragments(fragment):
            if isinstance(part, Instance) and isinstance(part.type, _Reference):
                part.type = self._define(part.type.shared)
            elif isinstance(part, Instance) and isinstance(part.type, Foreign):
                self._on_foreign(part.type)
        netlist = reading.read(fragment, name, _ports(component), reset=reset, plain_flops=self._plain_flops)
        check_loops(netlist)
        self._netlists[name] = netlist, text.expressions_of(netlist)

    def guard_dsp_blocks(self) -> None:
        definitions = {name: Definition(netlist) for name, (netlist, _) in self._netlists.items()}
        modules = [each for _, expressions in self._netlists.values() for each in expressions.values()]
        written = {operation: operands for each in modules for operation, operands in each.operands.items()}
        apart = kept_apart(Scope(definitions[self._order[0]], definitions), written)
        for expressions in modules:
            expressions.apart = apart

    def texts(self) -> list[str]:
        """The modules, the top one first."""
        found = {name: text.modules(*parts, self.claim) for name, parts in self._netlists.items()}
        return [module for name in self._order for module in found[name]]

    def _define(self, shared: Shared) -> str:
        if shared not in self._shared:
            self._shared[shared] = self.claim(f"{self._prefix}_{shared.name}")
            self.add(shared.component, self._shared[shared], reset=shared.reset)
        return self._shared[shared]


def _ports(component: wiring.Component) -> dict[str, tuple[Signal, str]]:
    ports = {}
    for path, member, value in component.signature.flatten(component):
        if len(wire := Value.cast(value)):
            ports["_".join(map(str, path))] = wire, "input" if member.flow == wiring.In else "output"
    return ports


def _fragments(fragment: Fragment) -> Iterator[Fragment]:
    for child, *_ in fragment.subfragments:
        yield child
        yield from _fragments(child)
