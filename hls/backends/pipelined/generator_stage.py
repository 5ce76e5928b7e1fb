"""A procedure that loops over a stream and yields."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Self

import numpy as np
from amaranth.hdl import Cat, Const, Module, Signal, Value

from tilewright.errors import InputError
from tilewright.hdl.streams import Fork, Skid, fired, link, new_stream
from tilewright.hdl.token_filter import TokenFilter
from tilewright.hls.backends.pipelined.flow import flow_of
from tilewright.hls.backends.pipelined.model import StepRun
from tilewright.hls.backends.pipelined.runner import storage_names
from tilewright.hls.backends.pipelined.stage import ProcedureStage
from tilewright.hls.backends.pipelined.storage import BufferStorage, one_of
from tilewright.hls.graph import Counts, Places, Ports, Run, Site, Steps, Stream
from tilewright.hls.graph.graph import Graph
from tilewright.hls.graph.pacing import spread
from tilewright.hls.ir.form import Faulted, Program
from tilewright.hls.values.ieee import value_dtype
from tilewright.hls.values.typed_register import TypedRegister
from tilewright.hls.values.types import Words

WAY_THROUGH = 4
"""Cycles for a token's way in and out, and for the start of a packet."""


class _Head:
    """What the steps see of the input in software: reading gives the next token, and writing takes it."""

    def __init__(self, words: list[int]) -> None:
        self.words = words[::-1]

    def __getitem__(self, address: int) -> int:
        return self.words[-1] if self.words else 0

    def __setitem__(self, address: int, value: int) -> None:
        self.words.pop()


class _Tail(list[float]):
    """Likewise an output: writing adds a token."""

    def __setitem__(self, address: object, value: float) -> None:  # type: ignore[override]
        self.append(value)


class GeneratorStage(ProcedureStage):
    """Runs once for each packet. A step takes at most one token, and gives at most one on each output.

    The program has one input, whose word is a token with its `last` above it. What it leaves of a packet is dropped.
    """

    sets_own_rate = by_packet = True

    def __init__(
        self, name: str, program: Program, source: Stream, registers: Mapping[str, TypedRegister]
    ) -> None:
        super().__init__(name, [source], program, registers)
        self.needs_last = flow_of(program.body).gives_after_the_end
        order = replace(self.framing, variable=True, origin=self)
        for buffer in program.outputs.values():
            self.output(buffer.type, order)

    def in_graph(self, graph: Graph, name: str, inputs: Sequence[Stream]) -> Self:
        node = super().in_graph(graph, name, inputs)
        node.latency = max(plan.last for plan in node.compiled.plans) + WAY_THROUGH
        return node

    def _run(self, run: Run) -> tuple[StepRun, list[_Tail]]:
        type = self.inputs[0].type
        tokens = run.tokens(self.inputs[0], {}).astype(object).reshape(-1, type.words) % (1 << type.width)
        words = (tokens << type.width * np.arange(type.words).astype(object)).sum(axis=1).tolist()
        words[-1] |= 1 << type.bits
        tails = [_Tail() for _ in self.outputs]
        ends = {
            self.program.inputs[0]: _Head(words),
            **dict(zip(self.program.outputs.values(), tails, strict=True)),
        }
        return StepRun(self.compiled, {}, self.settings(run), run.job.max_cycles, streams=ends), tails

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        steps, tails = self._run(run)
        try:
            for _ in steps.steps:
                pass
            self.note(run, [])
        except Faulted as ended:
            self.note(run, [ended.fault])
        if not tails[0]:
            cause = f"ends with an error at {run.fault[1]}" if run.fault else "yields nothing for this input"
            raise InputError(f"{self.name} {cause}. Give it other data, with --in or with a stimulus.")
        return [
            np.array([tail], value_dtype(each.type)) for tail, each in zip(tails, self.outputs, strict=True)
        ]

    def played(self, run: Run, counts: Counts) -> Steps:
        steps, tails = self._run(run)
        cycles = max(self.cycles_of(steps), counts[-1])
        return Steps(
            cycles, WAY_THROUGH, spread(counts[-1], cycles, early=True), spread(len(tails[0]), cycles)
        )

    def build(self, m: Module, site: Site) -> Ports:
        storages = {each: BufferStorage(each, name) for each, name in storage_names(self.compiled).items()}
        head, tails = (
            storages[self.program.inputs[0]],
            [storages[each] for each in self.program.outputs.values()],
        )
        running, ended = Signal(name="running"), Signal(name="input_ended")
        runner = self.run_from(m, site, ~running, storages, {})
        over = running & (runner.through | runner.faulted)

        m.submodules.taken = taken = Skid(self.inputs[0].layout)
        takes = Cat(writer.fires for writer in head.writers).any()
        m.d.comb += [
            head.registers[0].eq(taken.o.payload),
            head.is_loaded.eq(taken.o.valid & ~ended),
            taken.o.ready.eq(takes | (over & ~ended)),
        ]

        words = [_word(tail) for tail in tails]
        m.submodules.wanted = wanted = TokenFilter(sum(map(len, words)))
        m.submodules.given = given = Skid(wanted.i.payload.shape())
        gives, closes = Cat(writer.fires for writer in tails[0].writers).any() & ~runner.faulted, over & ended
        m.d.comb += [given.i.valid.eq(gives | closes), given.i.payload.eq(Cat(*words, closes, gives))]
        m.d.comb += [tail.is_loaded.eq(given.i.ready) for tail in tails]
        with m.If(closes & given.i.ready):
            m.d.sync += [running.eq(0), ended.eq(0)]
        with m.Elif(taken.o.valid):
            m.d.sync += [running.eq(1), ended.eq(ended | (fired(taken.o) & taken.o.payload.last))]
        tokens = wanted.o if self.graph.has_last else given.o
        if self.graph.has_last:
            link(m, given.o, wanted.i)
        m.submodules.fork = fork = Fork(wanted.o.payload.shape(), len(words))
        link(m, tokens, fork.i)
        outputs = [new_stream(output.layout, f"o{output.number}") for output in self.outputs]
        for word, start, branch, port in zip(
            words, accumulate(map(len, words), initial=0), fork.o, outputs, strict=False
        ):
            link(m, branch, port, data=branch.payload.data[start : start + len(word)])
        site.busy.append(running)
        self._works = running & ~Cat(runner.waits_for_input).any()
        return [taken.i], outputs


def _word(tail: BufferStorage) -> Value:
    """What the step that writes an output gives it."""
    chosen = one_of([(writer.chosen, writer.values[0]) for writer in tail.writers])
    return (chosen | Const(0, tail.width))[: tail.width]
