"""Amaranth's `Print`, `Assert`, `Assume` and `Cover` as what a simulator prints."""

from amaranth.hdl import Print
from amaranth.hdl._ast import Statement

from tilewright.hdl.verilog.netlist import Bits, Clock, Message
from tilewright.hdl.verilog.values import Values

_LETTERS = {"x": "h", "X": "h", "b": "b", "o": "o", "c": "c", "s": "s"}


def message(statement: Statement, running: Bits, clock: Clock | None, values: Values) -> Message:
    """A failed assertion or assumption stops the simulation. A value keeps its base, but not its padding."""
    chunks, stops = list(statement.message._chunks if statement.message is not None else ()), False
    if not isinstance(statement, Print):
        logic, stops = values.logic, statement.kind.value != "cover"
        holds = logic.reduce("any", values.bits(statement.test))
        running = logic.gate("&", running, logic.invert(holds) if stops else holds)
        chunks = [f"{statement.kind.value} {'failed' if stops else 'met'}: ", *chunks, "\n"]
    text = "".join(
        chunk.replace("%", "%%") if isinstance(chunk, str) else f"%0{_LETTERS.get(chunk[1][-1:], 'd')}"
        for chunk in chunks
    )
    numbers = [values.number(chunk[0]) for chunk in chunks if not isinstance(chunk, str)]
    return Message(clock, running, text, [(bits or (0,), signed) for bits, signed in numbers], stops)
