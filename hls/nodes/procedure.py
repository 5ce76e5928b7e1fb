"""A procedure as one node, between the loads of its arguments and the stores of its results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from amaranth.hdl import Module, Value

from tilewright.formats.documents import Json
from tilewright.hdl.ram import ram_kind
from tilewright.hdl.streams import new_stream
from tilewright.hls.graph import Framing, JobTiming, Node, Places, Ports, Run, Site, Stream
from tilewright.hls.graph.transfer import LOAD_STALL
from tilewright.hls.interface.design import Job
from tilewright.hls.procedures import model
from tilewright.hls.procedures.compiled import Compiled
from tilewright.hls.procedures.machine import Machine
from tilewright.hls.procedures.program import Array
from tilewright.hls.procedures.sharing import shared_uses
from tilewright.hls.procedures.timing import Profile, profile
from tilewright.hls.values.expr import Expr, Register
from tilewright.hls.values.ieee import value_dtype
from tilewright.hls.values.types import Words

IN_CYCLES, OUT_CYCLES = 5, 4
"""From a word's arrival to the first read of it, and from the last step to the first word of the results."""


class ProcedureNode(Node):
    """Takes an element of each input in every clock, starts at once, and gives its outputs when it has ended."""

    waits = ("computes",)

    def __init__(
        self, name: str, compiled: Compiled, inputs: Sequence[Stream], registers: Mapping[str, Register]
    ) -> None:
        super().__init__(name, inputs)
        self.compiled, self.registers = compiled, registers
        self.profiles: list[Profile] = []
        """That of the last prediction."""
        self._recorded: tuple[Job, model.Recording] | None = None
        """The job that was modelled last, until its cycles are counted."""
        for array in compiled.program.outputs.values():
            self.output(array.type, Framing(compiled.output_lanes(array)))

    def expressions(self) -> Iterable[Expr]:
        return self.registers.values()

    def _run(self, job: Job) -> model.Run:
        arguments = {name: register.shown(job.settings[name]) for name, register in self.registers.items()}
        return model.Run(self.compiled, job.inputs, arguments, job.max_cycles)

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        steps = self._run(run.job)
        recording = model.Recording(steps.steps)
        self._recorded = (run.job, recording) if recording.is_whole else None
        if ended := recording.ended:
            run.fault = ended.fault.line.number, str(ended.fault)
            return [np.zeros(a.shape, value_dtype(a.type)) for a in self.compiled.program.outputs.values()]
        return list(steps.outputs().values())

    def play(self, timing: JobTiming) -> None:
        arrivals: dict[Array, list[int]] = {}
        for array, source in zip(self.compiled.program.inputs, self.inputs, strict=True):
            timing.processes.append(self._load(timing, source.node, array, arrivals))
        ends: list[int] = []
        for edge in self.graph.leaving(self):
            timing.processes.append(self._store(timing, edge.consumer, edge.stream, arrivals, ends))

    def _chunks(self, timing: JobTiming, node: Node, element: int) -> list[tuple[int, int]]:
        """The elements and the bus words of each request."""
        assert node.transfer
        lengths = [length for _, _, length in node.transfer.rows_of(timing.job.settings)]
        return [(length // element, -(-8 * length // self.graph.bus)) for length in lengths]

    def _load(
        self, timing: JobTiming, load: Node, array: Array, arrivals: dict[Array, list[int]]
    ) -> Iterator[None]:
        slots, times = timing.slots[load], [0]
        for number, (elements, words) in enumerate(self._chunks(timing, load, array.type.dtype.itemsize)):
            while (filled := slots.readable(number, None)) is None:
                yield
            first = max(filled - words + IN_CYCLES, times[-1]) + 1
            times += [first + n * max(words // elements, 1) for n in range(elements)]
            slots.free(times[-1] - 2 * -(-elements // words))
        arrivals[array] = times[1:] + times[-1:] * (array.address.high + 1 - array.size)

    def _store(
        self,
        timing: JobTiming,
        store: Node,
        output: Stream,
        arrivals: dict[Array, list[int]],
        ends: list[int],
    ) -> Iterator[None]:
        while len(arrivals) < len(self.inputs):
            yield
        if not ends:
            recorded, self._recorded = self._recorded, None
            steps = (
                recorded[1].steps() if recorded and recorded[0] is timing.job else self._run(timing.job).steps
            )
            self.profiles[:] = [profile(self.compiled, steps, timing.start - 1, arrivals)]
            ends.append(max([self.profiles[0].end, *(times[-1] for times in arrivals.values())]))
        slots, time = timing.slots[store], ends[0] + OUT_CYCLES
        assert isinstance(output.order, Framing)
        for elements, words in self._chunks(timing, store, output.type.dtype.itemsize):
            while (room := slots.writable()) is None:
                yield
            # Its FIFO frees a word at a time, so it fills again as it empties.
            time = max(time + max(elements // output.order.lanes, words), room)
            slots.filled.append(time)

    def build(self, m: Module, site: Site) -> Ports:
        inputs = [new_stream(source.layout, f"i{n}") for n, source in enumerate(self.inputs)]
        outputs = [new_stream(output.layout, f"o{output.number}") for output in self.outputs]
        arguments: dict[str, Value] = {
            name: site.value(register) for name, register in self.registers.items()
        }
        machine = Machine(m, self.compiled, arguments, inputs, outputs)
        site.probes[LOAD_STALL] += machine.waits_for_input
        site.fault_line = machine.fault_line
        self._activity = [machine.works, *machine.lacks]
        return inputs, outputs

    def activity(self, ports: Ports) -> list[Value]:
        return self._activity

    def report(self) -> dict[str, list[Json]]:
        rams = [array for array in self.compiled.arrays if not array.in_registers]
        again = {use for uses in shared_uses(self.compiled.plans) for use in uses[1:]}
        uses = [(plan, t) for plan in self.compiled.plans for t in plan.terms if t.op in ("call", "mul")]
        operators = [plan.pipeline(term) for plan, term in uses if (plan, term) not in again]
        return {
            "kernels": [pipeline.report() for pipeline in operators],
            "arrays": [
                {"name": a.name, "line": str(a.line), "bits": a.size * a.type.width, "kind": ram_kind(a.size)}
                for a in rams
            ],
        }
