"""One module's values as Verilog expressions.

Verilog widens an operand to its context, and makes a whole expression unsigned if one operand is. So an operation is
written inside another only where neither can change it: its text is unsigned, and exactly as wide as its place.
Any other gets a wire.
"""

from collections.abc import Callable, Container, Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

from tilewright.hdl.verilog.netlist import (
    BITWISE,
    BitRun,
    Bits,
    Module,
    Net,
    Netlist,
    NetOperation,
    is_constant,
    resized,
)

LONGEST_INSIDE = 72
"""Characters of an expression that is written inside another."""
_REDUCTIONS = {"any": "|", "all": "&", "parity": "^"}
_TESTS = (*_REDUCTIONS, "==", "!=", "===", "<", "<=", ">", ">=")


class Precedence(IntEnum):
    """Where a value stands, from the place that takes any operation to the one that takes none."""

    ASSIGNED = 0
    EXACT = 1
    NAMED = 2


class Operands(NamedTuple):
    """An operation as it is written: its arguments, whether they are signed, and the bits of its result."""

    args: tuple[Bits, ...]
    signed: bool
    width: int


class Expressions:
    """Note every value with `use`, call `settle`, and then ask for their `text`."""

    def __init__(self, netlist: Netlist, module: Module) -> None:
        self._netlist, self._operations = netlist, module.operations
        self.nets: dict[Net, None] = {}
        """Those that are read."""
        self._runs: dict[Bits, list[BitRun]] = {}
        self._widths: dict[NetOperation, int] = {}
        self._places: dict[NetOperation, Precedence] = {}
        self.operands: dict[NetOperation, Operands] = {}
        self.apart: Container[NetOperation] = ()
        """Operations that get a zero bit below each operand, which hides them from Yosys's DSP patterns."""
        self._texts: dict[NetOperation, str] = {}
        self._wired: set[NetOperation] = set()
        self._written = 0
        self.names: Mapping[Net, str] = {}

    def use(self, bits: Bits, place: Precedence) -> None:
        if (runs := self._runs.get(bits)) is None:
            runs = self._runs[bits] = self._netlist.runs(bits)
        if len(runs) > 1:
            place = max(place, Precedence.EXACT)
        for source, start, stop, times in runs:
            if type(source) is Net:
                self.nets[source] = None
            elif type(source) is NetOperation:
                width = stop if source.narrows else len(source.bits)
                whole = source not in self._widths and (start, stop, times) == (0, width, 1)
                self._places[source] = place if whole else Precedence.NAMED
                self._widths[source] = max(self._widths.get(source, 0), width)

    def settle(self) -> None:
        """Cut each operation to the bits that are read."""
        for operation in reversed(self._operations):
            if width := self._widths.get(operation):
                args, signed = operation.needed(width), False
                exact = operation.kind in (*BITWISE, "?", *_REDUCTIONS)
                if not exact:
                    args, signed = _shortened(operation, args)
                self.operands[operation] = Operands(args, signed, width)
                for arg in args:
                    self.use(arg, Precedence.EXACT if exact else Precedence.NAMED)

    def wires(self, name: Callable[[], str], bits: Bits | None = None) -> Iterator[str]:
        """The lines that must come before the text of `bits`, or before any text."""
        stop = len(self._operations)
        if bits is not None:
            stop = max((s.index + 1 for s, *_ in self._runs[bits] if type(s) is NetOperation), default=0)
        for operation in self._operations[self._written : stop]:
            if width := self._widths.get(operation):
                text, place = self._operation(operation), self._places[operation]
                fits = self._is_exact(operation) and len(text) <= LONGEST_INSIDE
                if operation in self.apart and operation.kind not in _TESTS:
                    yield f"wire {vector(width + 1)}{(padded := name())} = {text};"
                    text, place = f"{padded}[{width}:1]", Precedence.NAMED
                if place == Precedence.NAMED or (place == Precedence.EXACT and not fits):
                    self._wired.add(operation)
                    yield f"wire {vector(width)}{(wire := name())} = {text};"
                    text = wire
                self._texts[operation] = text
        self._written = max(self._written, stop)

    def text(self, bits: Bits) -> str:
        parts = [self._run(*run) for run in reversed(self._runs[bits])]
        return parts[0] if len(parts) == 1 else f"{{{', '.join(parts)}}}"

    def _is_exact(self, operation: NetOperation) -> bool:
        """Whether its text alone is unsigned, and of the width that is read."""
        args, signed, _ = self.operands[operation]
        widest = max(map(len, args[: _sized(operation)]))
        return operation.kind in _TESTS or (not signed and widest == self._widths[operation])

    def _run(self, source: Net | NetOperation | None, start: int, stop: int, times: int) -> str:
        if source is None:
            return f"{stop}'h{start:x}"
        if isinstance(source, Net):
            text, width = self.names[source], len(source.bits)
        else:
            text, width = self._texts[source], self._widths[source]
        if stop - start < width:
            text += f"[{stop - 1}:{start}]" if stop - start > 1 else f"[{start}]"
        return text if times == 1 else f"{{{times}{{{text}}}}}"

    def _operand(self, bits: Bits, *bare: str) -> str:
        """In brackets, if it is an operation whose kind is not among `bare`."""
        (source, *_), *more = self._runs[bits]
        inside = (
            type(source) is NetOperation
            and not more
            and source not in self._wired
            and source.kind not in bare
        )
        return f"({self.text(bits)})" if inside else self.text(bits)

    def _operation(self, operation: NetOperation) -> str:
        kind, (args, signed, _) = operation.kind, self.operands[operation]
        if kind == "?":
            condition, yes, no = args
            return (
                f"{self._operand(condition, '~')} ? {self._operand(yes, '~')} : {self._operand(no, '~', '?')}"
            )
        if kind == "~" or kind in _REDUCTIONS:
            return _REDUCTIONS.get(kind, kind) + self._operand(args[0])
        if kind in BITWISE:
            return f" {kind} ".join(self._operand(arg, "~", kind) for arg in args)
        texts = [self.text(arg) for arg in args]
        if operation in self.apart:
            texts = [f"{{{text}, 1'h0}}" for text in texts]
        if signed:
            texts[: _sized(operation)] = [f"$signed({text})" for text in texts[: _sized(operation)]]
        return (
            f"-{texts[0]}"
            if kind == "negate"
            else f" {'>>>' if signed and kind == '>>' else kind} ".join(texts)
        )


def vector(width: int) -> str:
    return f"[{width - 1}:0] " if width > 1 else ""


def _sized(operation: NetOperation) -> int:
    """How many arguments take the width and the sign of their context: all but a shift's distance."""
    return 1 if operation.kind in ("<<", ">>") else len(operation.args)


def _shortened(operation: NetOperation, args: tuple[Bits, ...]) -> tuple[tuple[Bits, ...], bool]:
    """The operands without the bits that Verilog's own extension gives, and whether they are then signed.

    Synthesis picks DSP blocks by the widths that it reads.
    """
    kind, sized = operation.kind, _sized(operation)
    plain, signs = ([_trimmed(arg, signed) for arg in args[:sized]] for signed in (False, True))
    signed = operation.signed
    if kind in ("+", "-", "*", "negate", "<<", "==", "!="):
        varying = [(s, p) for s, p in zip(signs, plain, strict=True) if not is_constant(p)]
        signed = any(len(s) < len(p) for s, p in varying)
    short = signs if signed else plain
    width = max(map(len, short))
    short = [resized(arg, width, signed) if is_constant(arg) and kind != "*" else arg for arg in short]
    return (*short, *(_trimmed(arg, False) for arg in args[sized:])), signed


def _trimmed(bits: Bits, signed: bool) -> Bits:
    width = len(bits)
    while width > 1 and bits[width - 1] == (bits[width - 2] if signed else 0):
        width -= 1
    return bits[:width]
