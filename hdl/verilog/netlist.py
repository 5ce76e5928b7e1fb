"""A design as modules of nets, operations, registers, memories and instances.

Every bit has a number, and 0 and 1 are the constants. A value is a tuple of such numbers, the lowest bit first, so
slicing, joining and extending are wiring that needs no operation.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

Bits = tuple[int, ...]
Attributes = Mapping[str, object]

BITWISE = ("~", "&", "|", "^")
WRAPPING = ("+", "-", "*", "negate", "<<")
"""The low bits of these need only the low bits of their arguments, apart from a shift's distance."""


def constant(value: int, width: int) -> Bits:
    return tuple(map(int, f"{value % (1 << width):0{width}b}"[::-1])) if value and width else (0,) * width


def is_constant(bits: Bits) -> bool:
    return max(bits, default=0) <= 1


def resized(bits: Bits, width: int, signed: bool = False) -> Bits:
    return bits[:width] + (bits[-1:] if signed and bits else (0,)) * (width - len(bits))


@dataclass(eq=False, slots=True)
class Net:
    """A named vector, which is a port of each module between its driver and its readers."""

    name: str
    bits: Bits
    init: int = 0
    attributes: Attributes = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class NetOperation:
    """A Verilog operator. `?` takes a condition and two choices. `any`, `all` and `parity` reduce one argument."""

    kind: str
    args: tuple[Bits, ...]
    signed: bool
    bits: Bits
    index: int
    """Its place in its module, where it comes after the operations that it reads."""

    def needed(self, width: int) -> tuple[Bits, ...]:
        """The part of each argument that the low `width` bits of the result depend on."""
        if self.kind == "?":
            return self.args[0], self.args[1][:width], self.args[2][:width]
        if self.kind == "<<":
            return self.args[0][:width], self.args[1]
        return tuple(arg[:width] for arg in self.args) if self.narrows else self.args

    @property
    def narrows(self) -> bool:
        return self.kind == "?" or self.kind in BITWISE or self.kind in WRAPPING


class Clock(NamedTuple):
    edge: str
    bit: Bits


class FlipFlop(NamedTuple):
    net: Net
    clock: Clock
    value: Bits
    clear: Bits
    """The asynchronous reset, if it has one."""


class WriteLane(NamedTuple):
    """The part of a word from bit `start` up that one enable writes."""

    enable: Bits
    start: int
    data: Bits


class WritePort(NamedTuple):
    clock: Clock
    address: Bits
    lanes: Sequence[WriteLane]


class ReadPort(NamedTuple):
    clock: Clock | None
    address: Bits
    data: Net
    enable: Bits
    sees: Sequence[WritePort]
    """The ports whose word it gives in the cycle that writes it."""


class Memory(NamedTuple):
    name: str
    width: int
    depth: int
    contents: Sequence[int]
    attributes: Attributes
    writes: Sequence[WritePort]
    reads: Sequence[ReadPort]


class Instance(NamedTuple):
    """Of a module that is written elsewhere."""

    name: str
    module: str
    parameters: Attributes
    attributes: Attributes
    inputs: Mapping[str, Bits]
    outputs: Mapping[str, Net]


class Message(NamedTuple):
    """What a simulator prints, in the format of `$write`. Each value comes with whether it is signed."""

    clock: Clock | None
    when: Bits
    format: str
    values: Sequence[tuple[Bits, bool]]
    stops: bool


@dataclass(eq=False)
class Module:
    name: str
    """That of its instance."""
    parent: Module | None
    children: list[Module] = field(default_factory=list)
    operations: list[NetOperation] = field(default_factory=list)
    wires: dict[Net, Bits] = field(default_factory=dict)
    registers: list[FlipFlop] = field(default_factory=list)
    memories: list[Memory] = field(default_factory=list)
    instances: list[Instance] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)

    def path(self) -> list[Module]:
        """From the top down to this one."""
        return [*(self.parent.path() if self.parent else ()), self]


class BitRun(NamedTuple):
    """`times` copies of the bits of `source` from `start` to below `stop`. Without a source, `start` is a constant."""

    source: Net | NetOperation | None
    start: int
    stop: int
    times: int = 1


class Netlist:
    def __init__(self, name: str) -> None:
        self.modules = [Module(name, None)]
        """The top one first, and each before its children."""
        self.ports: dict[Net, str] = {}
        """Those of the top module, as `input` or `output`."""
        self.resets: set[Net] = set()
        """Those of the clock domains."""
        self.drivers: dict[Net, Module] = {}
        self.sources: list[Net | NetOperation | None] = [None, None]
        """By bit."""

    def net(self, name: str, width: int, init: int = 0, attributes: Attributes | None = None) -> Net:
        net = Net(name, self._next_bits(width), init, attributes or {})
        self.sources += [net] * width
        return net

    def operation(self, module: Module, kind: str, args: tuple[Bits, ...], width: int, signed: bool) -> Bits:
        operation = NetOperation(kind, args, signed, self._next_bits(width), len(module.operations))
        self.sources += [operation] * width
        module.operations.append(operation)
        return operation.bits

    def _next_bits(self, width: int) -> Bits:
        return tuple(range(len(self.sources), len(self.sources) + width))

    def runs(self, bits: Bits) -> list[BitRun]:
        """`bits` as slices and constants, the lowest first. A constant's `stop` is its width."""
        runs, place, end = [], 0, len(bits)
        while place < end:
            bit, first = bits[place], place
            if (source := self.sources[bit]) is None:
                value = 0
                while place < end and bits[place] <= 1:
                    value |= bits[place] << place - first
                    place += 1
                runs.append(BitRun(None, value, place - first))
                continue
            start = bit - source.bits[0]
            longest = min(len(source.bits) - start, end - place)
            if bits[place : place + longest] == source.bits[start : start + longest]:
                place += longest
            else:
                while bits[place] == bit + place - first:
                    place += 1
            if place - first > 1:
                runs.append(BitRun(source, start, start + place - first))
                continue
            while place < end and bits[place] == bit:
                place += 1
            runs.append(BitRun(source, start, start + 1, place - first))
        return runs
