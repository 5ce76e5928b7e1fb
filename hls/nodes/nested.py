"""A whole stream design as one node, between the loads and stores that feed it."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from amaranth.hdl import Module

from tilewright.formats.documents import Json
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.graph import Framing, JobTiming, Node, Places, Ports, Run, Site, Stream
from tilewright.hls.interface.design import Design, Job
from tilewright.hls.interface.insight import Origin
from tilewright.hls.values.expr import Expr
from tilewright.hls.values.types import Words

FIFO_CYCLES = 4
"""From a word's arrival to its beat."""


class Nested(Node):
    """Has the ports, the latency and the rate of `design`. Its probes count, but for those of events."""

    def __init__(self, design: Design, inputs: Sequence[Stream]) -> None:
        super().__init__("streams", inputs)
        self.design = design
        for port in design.streams[len(inputs) :]:
            self.output(port.type, Framing(port.lanes, video=port.video))

    def expressions(self) -> Iterable[Expr]:
        return self.design.registers

    def own_job(self, job: Job) -> Job:
        settings = {register.name: job.settings[register.name] for register in self.design.registers}
        return Job(job.inputs, settings, max_cycles=job.max_cycles)

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        outcome = self.design.model(self.own_job(run.job))
        run.clipped(self, outcome.clips)
        run.fault = outcome.fault
        run.readings |= outcome.readings
        run.warnings |= dict.fromkeys(outcome.warnings)
        return [outcome.outputs[port.name] for port in self.design.outputs]

    def play(self, timing: JobTiming) -> None:
        timing.processes.append(self._process(timing))

    def _process(self, timing: JobTiming) -> Iterator[None]:
        """Tokens are taken to come and go evenly over the design's own cycles, but for its waits for the memory."""
        cycles = self.design.predict(self.own_job(timing.job))
        feeders = [source.node for source in self.inputs]
        events = []
        for node in (*feeders, *(edge.consumer for edge in self.graph.leaving(self))):
            if node.transfer:
                lengths = [length for _, _, length in node.transfer.rows_of(timing.job.settings)]
                ends = np.cumsum([0, *lengths]) * cycles // sum(lengths)
                for number, length in enumerate(lengths):
                    words = ceil_div(8 * length, self.graph.bus)
                    events += [
                        (ends[number + end], not end, node in feeders, node, number, words) for end in (0, 1)
                    ]
        late, began = timing.start, {}
        for due, starts, reads, node, number, words in sorted(events, key=lambda event: event[:3]):
            slots, due = timing.slots[node], int(due)
            while starts and (slots.readable(number, None) if reads else slots.writable()) is None:
                yield
            if starts:
                # Both FIFOs move word by word, so a chunk can start once its slot has begun to fill, or to empty.
                ready = slots.filled[number] + FIFO_CYCLES if reads else slots.writable() or 0
                ready -= words if reads or not node.plan else node.plan.bits // self.graph.bus
                began[node] = due + (late := max(late, ready - due))
            else:
                late = max(late, began[node] + words - due)
                (slots.free if reads else slots.filled.append)(due + late)
        timing.end = cycles + late

    def build(self, m: Module, site: Site) -> Ports:
        m.submodules.core = core = self.design.core()
        for register in self.design.registers:
            m.d.comb += getattr(core.settings, register.name).eq(site.value(register))
        for probe, condition in zip(self.design.probes, core.probes, strict=True):
            site.probes[probe] += [] if probe.events else [condition]
        for number, reading in enumerate(self.design.readings):
            site.readings[reading.name] = getattr(core.readings, reading.name)
            m.d.comb += core.restarts[number].eq(site.restarts[reading.name])
        site.finished += [core.idle] if self.design.readings else []
        inputs = [getattr(core.inputs, port.name) for port in self.design.inputs]
        return inputs, [getattr(core.outputs, port.name) for port in self.design.outputs]

    def report(self) -> dict[str, list[Json]]:
        return dict(self.design.report())

    def locate(self, path: Sequence[str]) -> Origin | None:
        return self.design.locate(path[1:])
