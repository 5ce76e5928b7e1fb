"""`status`: a register that follows a stream, for software to read."""

import copy
from collections.abc import Sequence
from dataclasses import replace

from amaranth.hdl import Const, Module, Mux, Shape, Signal, Value

from tilewright.errors import CompileError
from tilewright.hdl.streams import new_stream
from tilewright.hls.graph import Node, Places, Ports, Run, Site, Stream
from tilewright.hls.interface.design import READING_BITS, Reading
from tilewright.hls.values.stream_port import keep_of
from tilewright.hls.values.types import Words

OPS = {
    "last": "The latest token",
    "max": "The largest token",
    "min": "The smallest token",
    "sum": "The sum of the tokens",
}


class Status(Node):
    """Always takes a beat. Its lanes meet in a tree, a cycle a level, and then join the register."""

    role = "store"
    needs_last, keeps_up, in_step = False, True, True
    reading: Reading

    def __init__(self, source: Stream, op: str, name: str, doc: str) -> None:
        super().__init__(name, [source])
        type = source.type
        if op not in OPS:
            raise CompileError(f"`status` has no op {op!r}. Use one of {', '.join(OPS)}.")
        if type.shape or type.is_float or type.width > READING_BITS:
            raise CompileError(
                f"A status register holds one fixed-point word of up to {READING_BITS} bits, not {type}. "
                "Use cast(), and a register for each part."
            )
        self.op, self.latency = op, (self.framing.lanes - 1).bit_length() + 1
        type = replace(type, width=READING_BITS) if op == "sum" else type
        self.reading = Reading(name, type, {"max": type.low, "min": type.high}.get(op, 0), doc or OPS[op])

    def named(self, name: str) -> "Status":
        node = copy.copy(self)
        node.name, node.reading = name, replace(self.reading, name=name)
        return node

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        tokens, type = run.tokens(self.inputs[0], places).ravel(), self.reading.type
        value = int(tokens[-1] if self.op == "last" else getattr(tokens.astype("i8"), self.op)())
        run.readings[self.reading.name] = (value - type.low) % (1 << type.width) + type.low
        return []

    def build(self, m: Module, site: Site) -> Ports:
        i, type, kept = new_stream(self.inputs[0].layout, "i"), self.inputs[0].type, self.reading
        shape = Shape(kept.type.width, kept.type.signed)
        m.d.comb += i.ready.eq(1)

        def registered(live: Value, word: Value) -> tuple[Value, Value]:
            pair = Signal(name="live"), Signal(shape, name="word", reset_less=True)
            m.d.sync += [pair[0].eq(live), pair[1].eq(word)]
            return pair

        words = [i.payload.data.word_select(lane, type.width) for lane in range(self.framing.lanes)]
        lives = [i.valid & live for live in keep_of(i.payload)]
        level = [
            registered(live, w.as_signed() if type.signed else w)
            for live, w in zip(lives, words, strict=True)
        ]
        while len(level) > 1:
            pairs = zip(level[::2], [*level[1::2], (Const(0), Const(0))], strict=False)
            level = [registered(live, Mux(also, self._joined(a, b), a)) for (live, a), (also, b) in pairs]
        ((live, word),) = level
        value, restart = Signal(shape, name="value", init=kept.initial), site.restarts[kept.name]
        with m.If(restart):
            m.d.sync += value.eq(Mux(live, word, kept.initial))
        with m.Elif(live):
            m.d.sync += value.eq(self._joined(value, word))
        site.readings[kept.name] = value
        return [i], []

    def _joined(self, earlier: Value, later: Value) -> Value:
        if self.op in ("max", "min"):
            return Mux(later > earlier if self.op == "max" else later < earlier, later, earlier)
        return earlier + later if self.op == "sum" else later


def status(source: Stream, op: str = "last", *, name: str = "value", doc: str = "") -> Status:
    """A register with the `last`, `max`, `min` or `sum` of the tokens since reset, or since software wrote to it.

    Return it from a design beside the output streams, in a dict, whose key then names it. A sum wraps at 32 bits.
    """
    if not isinstance(source, Stream):
        raise CompileError(
            "`status` takes a stream. Return the value from the kernel, and call it in the @design function."
        )
    return Status(source, op, name, doc)
