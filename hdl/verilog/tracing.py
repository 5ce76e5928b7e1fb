"""Follows a bit back to the operation that made it, as synthesis does once it has flattened the design."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tilewright.hdl.verilog.netlist import BITWISE, Bits, Instance, Net, Netlist, NetOperation

MOST_REGISTERS = 2
"""No DSP block has more registers in a row between an adder and its multiplier, or the next block."""


class Definition:
    """A netlist, with the driver of each net."""

    def __init__(self, netlist: Netlist) -> None:
        self.netlist, modules = netlist, netlist.modules
        self.ports = {net.name: net for net in netlist.ports}
        self.wires = {net: bits for module in modules for net, bits in module.wires.items()}
        self.registers = {each.net: each.value for module in modules for each in module.registers}
        self.instances = [instance for module in modules for instance in module.instances]


@dataclass(eq=False)
class Scope:
    """One copy of a definition. `definitions` are by the names of their modules."""

    definition: Definition
    definitions: Mapping[str, Definition] = field(repr=False)
    parent: Scope | None = None
    instance: Instance | None = None

    @cached_property
    def children(self) -> list[Scope]:
        return [
            Scope(self.definitions[instance.module], self.definitions, self, instance)
            for instance in self.definition.instances
            if instance.module in self.definitions
        ]

    @cached_property
    def outputs(self) -> dict[Net, tuple[Scope, Bits]]:
        """What drives each net that is an output of a child."""
        return {
            net: (child, child.definition.ports[port].bits)
            for child in self.children
            if child.instance
            for port, net in child.instance.outputs.items()
        }

    def all(self) -> Iterator[Scope]:
        yield self
        for child in self.children:
            yield from child.all()


class Bit(NamedTuple):
    scope: Scope
    number: int

    @property
    def source(self) -> Net | NetOperation | None:
        return self.scope.definition.netlist.sources[self.number]

    @property
    def place(self) -> int:
        """In its source. A constant's is its value."""
        return self.number - (self.source.bits[0] if self.source else 0)

    @property
    def is_reset(self) -> bool:
        return self.source in self.scope.definition.netlist.resets

    def driver(self) -> Bit:
        """The constant, or the bit of an operation, a register, a reset or a port, that wires alone lead back to."""
        bit = self
        while isinstance(net := bit.source, Net) and not bit.is_reset:
            scope = bit.scope
            if net in scope.definition.wires:
                bit = Bit(scope, scope.definition.wires[net][bit.place])
            elif net in scope.outputs:
                bit = Bit(scope.outputs[net][0], scope.outputs[net][1][bit.place])
            elif scope.parent and scope.instance and scope.definition.netlist.ports.get(net) == "input":
                bit = Bit(
                    scope.parent, (*scope.instance.inputs.get(net.name, ()), *[0] * len(net.bits))[bit.place]
                )
            else:
                break
        return bit

    def stored(self) -> Bit | None:
        """If it is a register's, the bit that the register takes."""
        value = self.scope.definition.registers.get(self.source) if isinstance(self.source, Net) else None
        return Bit(self.scope, value[self.place]).driver() if value else None

    def choices(self) -> list[Bit]:
        """If it is a multiplexer's, the bits that it may pass on."""
        if not isinstance(operation := self.source, NetOperation) or operation.kind != "?":
            return []
        test, *ways = operation.args
        condition = Bit(self.scope, test[0]).driver()
        ways = ways if condition.source else [ways[1 - condition.number]]
        return [Bit(self.scope, way[self.place]).driver() for way in ways]


def _passed_on(mux: Bit, register: Bit) -> set[Bit]:
    """What `mux` may give `register`, other than its own value, and than a constant if it has anything else."""
    ways = set(mux.choices()) - {register}
    return {way for way in ways if way.source} or ways


def origin(bit: Bit) -> tuple[Bit, int]:
    """The bit that `bit` is sure to be a copy of, apart from enables and resets; and the registers between them."""
    bit, registers = bit.driver(), 0
    while registers < MOST_REGISTERS and (taken := bit.stored()):
        while len(ways := _passed_on(taken, bit)) == 1:
            (taken,) = ways
        bit, registers = taken, registers + 1
    return bit, registers


def possible_origins(bit: Bit, seen: set[tuple[Bit, int]]) -> Iterator[Bit]:
    """The bits of arithmetic that `bit` may turn out to be a copy of, when constants have been propagated.

    The search passes over what is in `seen`, and adds to that: each bit, with the registers on the way to it.
    """
    pending = [(bit.driver(), 0)]
    while pending:
        if (found := pending.pop()) in seen:
            continue
        seen.add(found)
        bit, registers = found
        pending += [(way, registers) for way in bit.choices()]
        if registers < MOST_REGISTERS and (taken := bit.stored()):
            pending.append((taken, registers + 1))
        if not isinstance(operation := bit.source, NetOperation) or operation.kind == "?":
            continue
        yield bit
        if operation.kind in (*BITWISE, "+", "-"):
            for own, other in zip(operation.args, operation.args[::-1], strict=True):
                deciding = other[bit.place : bit.place + 1] if operation.kind in BITWISE else other
                if not any(Bit(bit.scope, each).driver().source for each in deciding):
                    pending.append((Bit(bit.scope, own[bit.place]).driver(), registers))


def clears(bit: Bit) -> list[Bit]:
    """If `bit` is a register's, the conditions that choose a constant for it."""
    pending, found = [taken] if (taken := bit.driver().stored()) else [], set[Bit]()
    while pending:
        found.add(mux := pending.pop())
        pending += [way for way in mux.choices() if way not in found]
    return [
        Bit(mux.scope, mux.source.args[0][0]).driver()
        for mux in found
        if isinstance(mux.source, NetOperation) and sum(not way.source for way in mux.choices()) == 1
    ]


def follows_reset(bit: Bit) -> bool:
    """Whether it can be high only with its domain's reset."""
    if isinstance(gate := bit.source, NetOperation) and gate.kind in ("&", "|"):
        inputs = (Bit(bit.scope, arg[bit.place]).driver() for arg in gate.args)
        return (any if gate.kind == "&" else all)(map(follows_reset, inputs))
    seen = set()
    while bit.stored() and bit not in seen:
        seen.add(bit)
        bit = origin(bit)[0]
    return not bit.number or (bit.is_reset and not seen)
