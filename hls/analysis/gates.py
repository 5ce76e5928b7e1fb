"""A netlist as gates of one bit, with what synthesis folds, merges, or gives to a flip-flop's own pins."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from tilewright.hdl.sizes import ceil_div
from tilewright.hdl.verilog.netlist import Bits, Instance, Memory, Net, Netlist, NetOperation
from tilewright.hls.analysis.rams import memory_area
from tilewright.hls.targets import Area, Target

Literal = int
"""Twice the number of a part, plus 1 if it is inverted. 0 and 1 are the constants."""
Choice = int | tuple[int, "Choice", "Choice"] | None
"""What a flip-flop takes: a bit, a bit's choice between two more of these, or None to keep what it has."""
SMALLEST_DSP_PRODUCT = 9
_LUT, _NOTHING = Area(luts=1), Area()


class Kind(enum.Enum):
    GATE = enum.auto()
    """Logic, which may share a LUT with its neighbours."""
    FLOP = enum.auto()
    FIXED = enum.auto()
    """Anything else, with a cost of its own."""


@dataclass(eq=False, slots=True)
class Primitive:
    kind: Kind
    inputs: Sequence[Literal] = ()
    """A flip-flop's data is the first."""
    cost: Area = _NOTHING
    name: str = ""
    """Of a flip-flop, a memory or an instance: its path from the top, joined by dots."""
    shifts: Hashable = None
    """Of a flip-flop with no reset: what is equal for those that move together."""


class Gates:
    """`parts` has all that the netlist describes, of which only what leads to `outputs` is built."""

    def __init__(self, netlist: Netlist, target: Target, inner: Callable[[Instance], Area]) -> None:
        self.parts, self._target, self._sources = [Primitive(Kind.FIXED)], target, netlist.sources
        self._known: dict[Hashable, Literal] = {}
        self._same: dict[int, int] = {}
        """For a bit that only repeats another, that one."""
        self._literals: dict[int, Literal] = {0: 0, 1: 1}
        self._started: set[NetOperation] = set()
        readers: list[tuple[Primitive, Iterable[Bits]]] = []
        flops: list[tuple[Primitive, int, int]] = []
        for module in netlist.modules:
            path = "".join(f"{each.name}." for each in module.path()[1:])
            for net, value in module.wires.items():
                self._same.update(zip(net.bits, value, strict=True))
            for net, _, value, _ in module.registers:
                for bit, given in zip(net.bits, value, strict=True):
                    self._literals[bit] = self._add(part := Primitive(Kind.FLOP, name=path + net.name))
                    flops.append((part, bit, given))
            for memory in module.memories:
                part = Primitive(Kind.FIXED, (), memory_area(memory, target), path + memory.name)
                self._drive(part, (read.data for read in memory.reads))
                readers.append((part, _inputs_of(memory)))
            for each in module.instances:
                self._drive(
                    part := Primitive(Kind.FIXED, (), inner(each), path + each.name), each.outputs.values()
                )
                readers.append((part, each.inputs.values()))
        self._ports = netlist.ports
        choices = [(part, bit, self._choice(given, bit)) for part, bit, given in flops]
        for _, bit, choice in choices:
            if _is_flag(choice) and len(values := self._values(choice)) == 1:
                self._literals[bit] = values.pop()
        for part, bit, choice in choices:
            self._connect(part, bit, choice)
        outputs = (net for net, direction in netlist.ports.items() if direction == "output")
        self.outputs = [literal for net in outputs for literal in self._word(net.bits)]
        for part, words in readers:
            part.inputs = [literal for word in words for literal in self._word(word)]

    def _add(self, part: Primitive) -> Literal:
        self.parts.append(part)
        return 2 * len(self.parts) - 2

    def _fixed(self, inputs: Sequence[Literal] = (), cost: Area = _NOTHING) -> Literal:
        return self._add(Primitive(Kind.FIXED, inputs, cost))

    def _drive(self, part: Primitive, nets: Iterable[Net]) -> None:
        whole = (self._add(part),)
        self._literals |= {bit: self._fixed(whole) for net in nets for bit in net.bits}

    def _choice(self, bit: int, own: int) -> Choice:
        """Looks into the multiplexers that keep `own` or give a constant."""
        source = self._sources[inner := self._passed(bit)]
        if not (isinstance(source, NetOperation) and source.kind == "?"):
            return None if inner == own else inner
        place = inner - source.bits[0]
        options = [self._passed(arg[place]) for arg in source.args[1:]]
        if inner != bit and min(options) > 1 and own not in options:
            return inner
        yes, no = (self._choice(arg[place], own) for arg in source.args[1:])
        is_plain = isinstance(yes, int) and isinstance(no, int) and yes > 1 and no > 1
        return inner if is_plain else (source.args[0][0], yes, no)

    def _passed(self, bit: int) -> int:
        """The bit that reaches `bit` through wires, and through ORs with 0."""
        bit = self._origin(bit)
        if isinstance(source := self._sources[bit], NetOperation) and source.kind == "|":
            least, most = sorted(self._passed(arg[bit - source.bits[0]]) for arg in source.args)
            return bit if least else most
        return bit

    def _values(self, choice: Choice) -> set[int]:
        """What a flip-flop may take, where some of the bits that choose are constants."""
        if not isinstance(choice, tuple):
            return set() if choice is None else {choice}
        (flag,) = self._word(choice[:1])
        return (
            self._values(choice[2 - flag]) if flag < 2 else self._values(choice[1]) | self._values(choice[2])
        )

    def _pins(self, choice: Choice) -> tuple[Choice, list[int], bool]:
        """Takes off what the enable and reset pins do. Gives the rest, the bits that drive them, and if it resets."""
        controls, value = [], None
        while isinstance(choice, tuple):
            flag, yes, no = choice
            ends = [
                (a, b) for a, b in ((yes, no), (no, yes)) if a is None or (a in (0, 1) and value in (None, a))
            ]
            if not ends:
                break
            end, choice = min(ends, key=lambda pair: pair[0] is not None)
            controls.append(flag)
            value = value if end is None else end
        return choice, controls, value is not None and choice != value

    def _origin(self, bit: int) -> int:
        """The bit that has the logic."""
        while bit in self._same:
            bit = self._same[bit]
        if bit not in self._literals and isinstance(net := self._sources[bit], Net):
            is_driven = self._ports.get(net) == "input"
            self._literals[bit] = self._fixed() if is_driven else net.init >> bit - net.bits[0] & 1
        return bit

    def _connect(self, part: Primitive, bit: int, choice: Choice) -> None:
        """For later readers, flip-flops that take the same bits are one, and one that takes a constant is none."""
        data, controls, resets = self._pins(choice)

        def taken(choice: Choice) -> Literal | None:
            if not isinstance(choice, tuple):
                return None if choice is None else self._word((choice,))[0]
            yes, no = taken(choice[1]), taken(choice[2])
            if yes is None or no is None:
                controls.append(choice[0])
                return no if yes is None else yes
            return self._select(self._word(choice[:1])[0], yes, no)

        value, flags = taken(data) or 0, self._word(tuple(controls))
        part.inputs = (value, *flags) if len(flags) < 3 else (value, flags[0], self._all(flags[1:]))
        if not resets and not isinstance(data, tuple):
            part.shifts = tuple(flags)
            twin = self._known.setdefault(("flop", value, *flags), self._literals[bit])
            self._literals[bit] = value if value < 2 else twin

    def _word(self, bits: Bits) -> list[Literal]:
        literals, origins = self._literals, [self._origin(bit) for bit in bits]
        for bit in origins:
            if bit not in literals:
                self._build(bit)
        return [literals[bit] for bit in origins]

    def _build(self, bit: int) -> None:
        """The operation that gives `bit`, after those that it reads."""
        literals, stack = self._literals, [(self._sources[bit], False)]
        while stack:
            operation, is_ready = stack.pop()
            assert isinstance(operation, NetOperation)
            if is_ready:
                # Where whole words form a loop, though their bits do not, a bit is cut off from its logic.
                args = [
                    [literals[bit] if bit in literals else self._fixed() for bit in map(self._origin, arg)]
                    for arg in operation.args
                ]
                literals.update(zip(operation.bits, self._result(operation, args), strict=False))
            elif operation not in self._started:
                self._started.add(operation)
                origins = (self._origin(bit) for arg in operation.args for bit in arg)
                needed = dict.fromkeys(self._sources[bit] for bit in origins if bit not in literals)
                stack += [(operation, True), *((each, False) for each in needed)]

    def _result(self, operation: NetOperation, args: list[list[Literal]]) -> list[Literal]:
        a, b = args[0], args[-1]
        match kind := operation.kind:
            case "~":
                return [x ^ 1 for x in a]
            case "&":
                return list(map(self._and, a, b))
            case "|":
                return [self._and(x ^ 1, y ^ 1) ^ 1 for x, y in zip(a, b, strict=True)]
            case "^":
                return list(map(self._xor, a, b))
            case "?":
                return [self._select(a[0], x, y) for x, y in zip(args[1], b, strict=True)]
            case "all" | "parity":
                return [self._all(a)]
            case "any":
                return [self._all([x ^ 1 for x in a]) ^ 1]
            case "==" | "===" | "!=":
                return [self._equal(a, b) ^ (kind == "!=")]
            case "+" | "-" | "negate":
                return self._sum([0] * len(a) if kind == "negate" else a, b, subtracts=kind != "+")
            case "<<" | ">>":
                return self._shifted(a, b, up=kind == "<<", signed=operation.signed)
            case "*" | "/" | "%":
                return self._product(a, b)
        return [self._compared(a, b)]

    def _gate(self, key: tuple[str | Literal, ...], inputs: Sequence[Literal]) -> Literal:
        if (found := self._known.get(key)) is None:
            found = self._known[key] = self._add(Primitive(Kind.GATE, inputs))
        return found

    def _and(self, a: Literal, b: Literal) -> Literal:
        a, b = (a, b) if a < b else (b, a)
        if a < 2 or a >> 1 == b >> 1:
            return b if a in (1, b) else 0
        return self._gate(("&", a, b), (a, b))

    def _xor(self, a: Literal, b: Literal) -> Literal:
        a, b = (a, b) if a < b else (b, a)
        if a < 2 or a >> 1 == b >> 1:
            return a ^ b
        return self._gate(("^", a >> 1, b >> 1), (a, b)) ^ (a ^ b) & 1

    def _select(self, flag: Literal, yes: Literal, no: Literal) -> Literal:
        if flag < 2 or yes == no:
            return yes if flag else no
        if yes < 2 or no < 2:
            flag, fixed, other = (flag ^ 1, yes, no) if yes < 2 else (flag, no, yes)
            return self._and(flag, other ^ fixed) ^ fixed
        return self._gate(("?", flag, yes, no), (flag, yes, no))

    def _all(self, flags: Sequence[Literal], first: int | None = None) -> Literal:
        """A tree whose gates fill their LUTs. Those of its first level take `first` flags."""
        flags = [flag for flag in dict.fromkeys(flags) if flag != 1] or [1]
        if 0 in flags:
            return 0
        size = first or self._target.lut_inputs
        while len(flags) > 1:
            groups = [flags[n : n + size] for n in range(0, len(flags), size)]
            flags = [self._gate(("&", *group), group) if group[1:] else group[0] for group in groups]
            size = self._target.lut_inputs
        return flags[0]

    def _equal(self, a: Sequence[Literal], b: Sequence[Literal]) -> Literal:
        """Yosys compares two bits of two words in a LUT, even where it has the inputs for three."""
        flags = [self._xor(x, y) ^ 1 for x, y in zip(a, b, strict=True)]
        return self._all(flags, 2 if min(max(a), max(b)) > 1 else None)

    def _compared(self, a: Sequence[Literal], b: Sequence[Literal]) -> Literal:
        columns = [pair for pair in dict.fromkeys(zip(a, b, strict=True)) if max(pair) > 1]
        inputs = [x for pair in columns for x in pair if x > 1]
        if len(inputs) <= self._target.lut_inputs:
            return self._gate(("<", *a, *b), inputs)
        # Where a LUT has inputs to spare, two of them compare several columns for each cell of the carry chain.
        luts = 2 * ceil_div(len(inputs), self._target.lut_inputs) if self._target.counters else len(columns)
        if (key := ("<", *a, *b)) not in self._known:
            self._known[key] = self._fixed(inputs, Area(luts=luts))
        return self._known[key]

    def _sum(self, a: Sequence[Literal], b: Sequence[Literal], *, subtracts: bool) -> list[Literal]:
        carry, result = int(subtracts), []
        for x, y in zip(a, (y ^ subtracts for y in b), strict=True):
            least, middle, most = sorted((x, y, carry))
            if middle < 2:
                result.append(most ^ least ^ middle)
                carry = least if least == middle else most
                continue
            if (key := ("+", x, y, carry)) not in self._known:
                if self._target.counters:
                    # The LUT before a cell of the chain takes in other logic too. A wire needs none.
                    either = self._xor(x, y)
                    inverts = either > 1 and either & 1 and self.parts[either >> 1].kind is not Kind.GATE
                    cell = self._fixed((either, x if y > 1 else y, carry), _LUT if inverts else _NOTHING)
                else:
                    cell = self._fixed((x, y, carry), _LUT)
                self._known[key] = self._fixed((cell,))
            carry = self._known[key]
            result.append(carry - 2)
        return result

    def _shifted(
        self, word: list[Literal], by: Sequence[Literal], *, up: bool, signed: bool
    ) -> list[Literal]:
        for place, flag in sorted(enumerate(by), reverse=not up):
            if flag:
                fill = [word[-1] if signed and not up else 0] * min(1 << place, len(word))
                moved = (fill + word)[: len(word)] if up else word[len(fill) :] + fill
                word = [self._select(flag, x, y) for x, y in zip(moved, word, strict=True)]
        return word

    def _product(self, a: Sequence[Literal], b: Sequence[Literal]) -> list[Literal]:
        for factor, other in ((a, b), (b, a)):
            if max(factor) < 2 and sum(factor) < 2:
                return ([0] * [*factor, 1].index(1) + list(other))[: len(other)]
        narrow, wide = sorted(map(_width, (a, b)))
        if narrow + wide < SMALLEST_DSP_PRODUCT or narrow < 2:
            cost = Area(luts=narrow * wide)
        else:
            # The kernel compiler has cut its products to fit, and their top bits may be unread.
            cost = Area(dsps=1)
        if (key := ("*", *a, *b)) not in self._known:
            whole = (self._fixed((*a, *b), cost),)
            self._known[key], *_ = [self._fixed(whole) for _ in a]
        return list(range(self._known[key], self._known[key] + 2 * len(a), 2))


def _is_flag(choice: Choice) -> bool:
    """Whether a flip-flop is only ever set or cleared."""
    return _is_flag(choice[1]) and _is_flag(choice[2]) if isinstance(choice, tuple) else (choice or 0) < 2


def _width(word: Sequence[Literal]) -> int:
    """Without the zeros or the copies of the sign that extend it."""
    return next((n + 1 for n in reversed(range(len(word))) if word[n] != word[-1]), 0) + (word[-1] != 0)


def _inputs_of(memory: Memory) -> list[Bits]:
    lanes = [lane for port in memory.writes for lane in port.lanes]
    words = [port.address for port in memory.writes] + [lane.enable + lane.data for lane in lanes]
    return words + [port.address + port.enable for port in memory.reads]
