"""Decodes the commands, and lets each go when what it waits for has finished."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.fifo import Fifo
from tilewright.hdl.streams import fired, link, pick
from tilewright.hls.networks import engine as e
from tilewright.hls.networks.engine import COMMAND, WORD, CommandKind, Engine

NOTE = data.StructLayout({name: COMMAND[name] for name in ("kind", "address", "last_byte", "zero")})
_BITS = 8 * WORD
_FLAGS = ("first", "signs", "due", "repeating", "known", "runs")
COMMAND_CYCLES, REPEAT_CYCLES = 5, 2
"""From one command to the next at best, and from one run of a repeated one to the next."""


class CommandFetcher(wiring.Component):
    """Takes the words of commands at any time, and gives loads and stores. It begins by loading the image's header.

    `to` is the address in memory, and `counts` marks a command's last run. `ended` and `stored` pulse when a record
    and a store have finished. It is `halted` after the job's last inference, after `abort`, or if the image is
    `foreign`. `strides` are those of the `bases` from `FIRST_DATA` on.
    """

    def __init__(
        self, engine: Engine, batch: Value, resume: Value, bases: Sequence[Value], strides: Sequence[Value]
    ) -> None:
        self.engine, self.batch, self.bases, self.strides = engine, batch, bases, strides
        self.resume = resume
        issued = data.StructLayout({"note": NOTE, "to": len(bases[0]), "stores": 1, "counts": 1})
        ports = {"i": In(stream.Signature(_BITS)), "o": Out(stream.Signature(issued))}
        events = {"ended": In(1), "stored": In(1), "abort": In(1)}
        super().__init__(ports | events | {"foreign": Out(1), "halted": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m, layout, issued = Module(), data.StructLayout(COMMAND), self.o.payload
        m.submodules.queue = queue = Fifo(_BITS, 2 * e.COMMANDS_AT_ONCE * e.COMMAND_BYTES // WORD + 1)
        link(m, self.i, queue.i)
        words = Signal(2 * _BITS, reset_less=True)
        command = layout(words[: layout.size])
        with m.If(fired(queue.o)):
            m.d.sync += words.eq(Cat(words[_BITS:], queue.o.payload))

        to, step = (Signal.like(issued.to, name=name, reset_less=True) for name in ("to", "step"))
        pointers = [Signal.like(to, name=f"pointer{n}", reset_less=True) for n in range(len(self.strides))]
        left, repeats = Signal.like(self.batch, reset_less=True), Signal(COMMAND["last_byte"])
        records, stores = Signal(COMMAND["records"]), Signal(COMMAND["stores"])
        first, signs, due, repeating, known, runs = (Signal(name=name) for name in _FLAGS)
        counted, many = fired(self.o) & issued.counts, left > command.least
        afresh = first & ~self.resume
        signature = int.from_bytes(self.engine.signature, "little")
        m.d.sync += [
            records.eq(records + (counted & (command.kind == CommandKind.RECORD)) - self.ended),
            stores.eq(stores + (counted & issued.stores) - self.stored),
            due.eq((records <= command.records) & (stores <= command.stores)),
            repeating.eq(repeats.any()),
            known.eq(Mux(signs, words == signature, command.mark == e.MARK)),
            runs.eq(pick([Const(1), first, many, ~many, afresh, ~afresh], command.when) & ~signs),
            issued.stores.eq(command.kind == CommandKind.STORE),
        ]
        m.d.comb += [issued.note[name].eq(command[name]) for name, _ in NOTE]
        m.d.comb += [issued.to.eq(to), issued.counts.eq(~repeating)]

        with m.FSM() as fsm:
            with m.State("start"):
                m.d.sync += [left.eq(self.batch | (self.batch == 0)), first.eq(1)]
                m.d.sync += [
                    each.eq(base) for each, base in zip(pointers, self.bases[e.FIRST_DATA :], strict=True)
                ]
                m.next = "header"
            with m.State("header"):
                fields = {"mark": e.MARK, "last_byte": e.HEADER_COMMANDS * e.COMMAND_BYTES - 1}
                m.d.sync += [words.eq(layout.const(fields).as_bits()), to.eq(self.bases[e.IMAGE])]
                m.d.sync += [signs.eq(1), due.eq(1), issued.stores.eq(0)]
                with m.If(left.any()):
                    m.next = "issue"
                with m.Else():
                    m.next = "halt"
            for state, following in (("low word", "high word"), ("high word", "decode")):
                with m.State(state):
                    m.d.comb += queue.o.ready.eq(1)
                    with m.If(self.abort):
                        m.next = "halt"
                    with m.Elif(queue.o.valid):
                        m.next = following
            with m.State("decode"):
                m.d.sync += to.eq(pick([*self.bases[: e.FIRST_DATA], *pointers], command.base))
                with m.If(~repeating):
                    m.d.sync += step.eq(
                        pick([*[self.strides[0]] * e.FIRST_DATA, *self.strides], command.base)
                    )
                m.next = "choose"
            with m.State("choose"):
                m.d.sync += [to.eq(to + command.offset), signs.eq(0), self.foreign.eq(~known)]
                with m.If(~known):
                    m.next = "halt"
                with m.Elif(~runs):
                    m.next = "low word"
                with m.Elif(command.kind == CommandKind.REPEAT):
                    m.d.sync += [repeats.eq(command.last_byte), step.eq(command.offset)]
                    m.next = "low word"
                with m.Elif(command.kind == CommandKind.END):
                    m.next = "end"
                with m.Elif(command.member.any()):
                    m.next = "seek"
                with m.Else():
                    m.next = "issue"
            with m.State("seek"):
                m.d.sync += [to.eq(to + step), command.member.eq(command.member - 1)]
                with m.If(command.member == 1):
                    m.next = "issue"
            with m.State("issue"):
                m.d.comb += self.o.valid.eq(due)
                with m.If(self.abort):
                    m.next = "halt"
                with m.Elif(fired(self.o) & repeating):
                    m.d.sync += repeats.eq(repeats - 1)
                    m.next = "repeat"
                with m.Elif(fired(self.o)):
                    m.next = "low word"
            with m.State("repeat"):
                m.d.sync += [to.eq(to + step), command.address.eq(command.address + command.last_byte + 1)]
                m.next = "issue"
            with m.State("end"):
                with m.If(self.abort):
                    m.next = "halt"
                with m.Elif(due):
                    m.d.sync += [
                        each.eq(each + stride) for each, stride in zip(pointers, self.strides, strict=True)
                    ]
                    m.d.sync += [left.eq(left - 1), command.member.eq(command.member - 1), first.eq(0)]
                    with m.If((left == 1) | (command.member == 0)):
                        m.next = "header"
            with m.State("halt"):
                pass
        m.d.comb += self.halted.eq(fsm.ongoing("halt"))
        return m
