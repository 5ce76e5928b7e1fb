"""Builds one module's operations, each of them once, and none whose result is plain from its arguments."""

from collections.abc import Sequence

from tilewright.hdl.verilog.netlist import Bits, Module, Netlist, constant, is_constant

Patterns = tuple[str, ...] | None
"""Amaranth's: 0, 1 and - for either, the highest bit first. None matches everything."""
MOST_CHAINED = 2
"""More choices than this, of which only one can match, are joined by gates and not by a chain of multiplexers."""


class Logic:
    """With `plain_flops`, gates stand for each multiplexer that has a constant choice.

    From such a multiplexer Yosys would infer a flip-flop's set or reset pin. All the flip-flops of an ECP5 tile share
    one. In a large pipeline nearly every tile holds some that have none, so the few that have one land far from their
    logic.
    """

    def __init__(self, netlist: Netlist, module: Module, plain_flops: bool) -> None:
        self._netlist, self._module, self._plain_flops = netlist, module, plain_flops
        self._built: dict[tuple[str, tuple[Bits, ...], bool], Bits] = {}

    def operation(self, kind: str, *args: Bits, width: int | None = None, signed: bool = False) -> Bits:
        """As wide as its first argument, unless `width` says otherwise."""
        width, key = len(args[0]) if width is None else width, (kind, args, signed)
        if width and key not in self._built:
            self._built[key] = self._netlist.operation(self._module, kind, args, width, signed)
        return self._built[key] if width else ()

    def invert(self, bits: Bits) -> Bits:
        return tuple(1 - bit for bit in bits) if is_constant(bits) else self.operation("~", bits)

    def gate(self, kind: str, a: Bits, b: Bits) -> Bits:
        """`&`, `|` or `^`."""
        for fixed, other in ((a, b), (b, a)):
            if is_constant(fixed):
                if kind != "^":
                    passes = int(kind == "&")
                    return tuple(o if f == passes else f for f, o in zip(fixed, other, strict=True))
                if not any(fixed):
                    return other
        return self.operation(kind, a, b)

    def reduce(self, kind: str, bits: Bits) -> Bits:
        """`any`, `all` or `parity`."""
        neutral = int(kind == "all")
        bits = tuple(bit for bit in bits if bit != neutral) or (neutral,)
        return bits if len(bits) == 1 else self.operation(kind, bits, width=1)

    def equals(self, a: Bits, b: Bits) -> Bits:
        if is_constant(a) and is_constant(b):
            return (int(a == b),)
        if len(a) == 1 and is_constant(b):
            return a if b[0] else self.invert(a)
        return self.operation("==", a, b, width=1)

    def select(self, condition: Bits, yes: Bits, no: Bits) -> Bits:
        if yes == no or is_constant(condition):
            return yes if condition[0] else no
        if (yes, no) == ((1,), (0,)):
            return condition
        if self._plain_flops and (is_constant(yes) or is_constant(no)):
            chosen = self.gate("&", condition * len(yes), yes)
            return self.gate("|", self.gate("&", self.invert(condition) * len(no), no), chosen)
        return self.operation("?", condition, yes, no, width=len(yes))

    def matches(self, test: Bits, patterns: Patterns) -> Bits:
        if patterns is None:
            return (1,)
        found: Bits = ()
        for pattern in patterns:
            cared = [
                (bit, int(wanted)) for bit, wanted in zip(test, pattern[::-1], strict=True) if wanted != "-"
            ]
            found += self.equals(*zip(*cared, strict=True)) if cared else (1,)
        return self.reduce("any", found)

    def choose(self, test: Bits, cases: Sequence[tuple[Patterns, Bits]], otherwise: Bits) -> Bits:
        """The value of the first case that `test` matches."""
        listed: list[tuple[tuple[str, ...], Bits]] = []
        for patterns, value in cases:
            if patterns is None:
                otherwise = value
                break
            listed.append((patterns, value))
        every = [pattern for patterns, _ in listed for pattern in patterns]
        if len(set(every)) == len(every) and "-" not in "".join(every):
            if len(every) == 1 << len(test):
                otherwise = next(value for patterns, value in reversed(listed) if patterns)
            listed = [(patterns, value) for patterns, value in listed if value != otherwise]
            if len(listed) > MOST_CHAINED:
                return self._one_of([(self.matches(test, p), value) for p, value in listed], otherwise)
        for patterns, value in reversed(listed):
            if value != otherwise:
                otherwise = self._select_by(test, patterns, value, otherwise)
        return otherwise

    def _select_by(self, test: Bits, patterns: tuple[str, ...], yes: Bits, no: Bits) -> Bits:
        if patterns == ("0" * len(test),):
            return self.select(self.reduce("any", test), no, yes)
        return self.select(self.matches(test, patterns), yes, no)

    def _one_of(self, cases: Sequence[tuple[Bits, Bits]], otherwise: Bits) -> Bits:
        terms = [self.gate("&", match * len(value), value) for match, value in cases]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            terms = [self.gate("|", a, b) for a, b in pairs] + terms[len(terms) // 2 * 2 :]
        if otherwise == constant(0, len(otherwise)):
            return terms[0]
        return self.select(self.reduce("any", tuple(match[0] for match, _ in cases)), terms[0], otherwise)
