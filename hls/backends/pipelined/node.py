"""A procedure as one node, between the loads of its arguments and the stores of its results."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from amaranth.hdl import Module, Value

from tilewright.errors.limits import MAX_CYCLES
from tilewright.formats.documents import Json
from tilewright.hdl.ram import ram_kind
from tilewright.hdl.streams import new_stream
from tilewright.hls.analysis.banking import Banking
from tilewright.hls.backends.pipelined.beats import BeatPlan
from tilewright.hls.backends.pipelined.cached import CachedStorage
from tilewright.hls.backends.pipelined.compiled import Compiled
from tilewright.hls.backends.pipelined.machine import Machine
from tilewright.hls.backends.pipelined.model import Recording, StepRun
from tilewright.hls.backends.pipelined.regular import Shortcut, shortcut
from tilewright.hls.backends.pipelined.residents import Resident
from tilewright.hls.backends.pipelined.sharing import shared_uses
from tilewright.hls.backends.pipelined.timing import SAMPLED_STEPS, Profile, Sampling, profile
from tilewright.hls.backends.pipelined.traffic import BesideLoads, CacheTiming, Slots
from tilewright.hls.graph import Framing, JobTiming, Node, Places, Ports, Run, Site, Stream
from tilewright.hls.graph.transfer import LOAD_STALL
from tilewright.hls.interface.design import Job
from tilewright.hls.ir.form import Buffer, Place, Program
from tilewright.hls.values.expr import Expr, Register
from tilewright.hls.values.ieee import value_dtype
from tilewright.hls.values.types import Words

IN_CYCLES, OUT_CYCLES = 5, 4
"""From a word's arrival to the first read of it, and from the last step to the first word of the results."""
DIRECT_IN, DIRECT_OUT = 1, -2
"""The same with no FIFO between, less the cycles that the prediction allows for reading a slot."""


class ProcedureNode(Node):
    """Takes a beat of each input in every clock, and starts at once. `plain` is the program before it was made fast."""

    waits = ("computes",)

    def __init__(
        self,
        name: str,
        compiled: Compiled,
        plain: Program,
        inputs: Sequence[Stream],
        registers: Mapping[str, Register],
        residents: Mapping[Buffer, Resident],
    ) -> None:
        super().__init__(name, inputs)
        self.compiled, self.plain, self.registers = compiled, plain, registers
        self.residents = residents
        self.profiles: list[Profile] = []
        """That of the last prediction."""
        self._recorded: tuple[Job, Recording | Shortcut] | None = None
        """The job that was modelled last, until its cycles are counted."""
        for buffer in compiled.drained.values():
            self.output(buffer.element_type, Framing(compiled.beats(buffer, loading=False).lanes))

    def expressions(self) -> Iterable[Expr]:
        places = (each for resident in self.residents.values() for each in (resident.base, resident.count))
        return [*self.registers.values(), *self.compiled.sizes.values(), *places]

    def _arguments(self, job: Job) -> dict[str, float]:
        """By the program's names for its arguments, and by their own for the registers of its sizes."""
        shown = {name: each.shown(job.settings[each.name]) for name, each in self.registers.items()}
        return {**job.settings, **shown}

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        outputs = self._outputs(run)
        for tensor in self.memory.outputs if self.memory else ():
            run.outputs[tensor.name] = outputs[tensor.name].reshape(tensor.logical_shape(run.settings))
        arrays = self.compiled.drained.items()
        return [outputs[name].reshape(replace(each, shape=each.port_shape).sizes) for name, each in arrays]

    def _shortcut(self, job: Job) -> Shortcut:
        return shortcut(self.compiled, self.plain, job.inputs, self._arguments(job), job.max_cycles)

    def _outputs(self, run: Run) -> dict[str, Words]:
        job, program = run.job, self.compiled.program
        self._recorded = job, (quick := self._shortcut(job))
        if quick.outputs is not None:
            return quick.outputs
        most = max(
            job.max_cycles, 2 * quick.work.total() if quick.work and job.max_cycles == MAX_CYCLES else 0
        )
        steps = StepRun(self.compiled, job.inputs, self._arguments(job), most)
        recording = Recording(steps.steps)
        self._recorded = job, recording if recording.is_whole else Shortcut() if recording.ended else quick
        if not (ended := recording.ended):
            return steps.outputs()
        run.fault = ended.fault.line.number, str(ended.fault)
        run.unfinished = program.in_place.difference(self.compiled.drained)
        return {
            name: job.inputs[name]
            if name in program.in_place
            else np.zeros(steps.shapes[each], value_dtype(each.element_type))
            for name, each in program.outputs.items()
        }

    def play(self, timing: JobTiming) -> None:
        arrivals: dict[Buffer, Words] = {}
        timing.processes.append(self._run(timing, arrivals))
        for buffer, source in zip(self.compiled.loaded, self.inputs, strict=True):
            timing.processes.append(self._load(timing, source.node, buffer, arrivals))
        self.profiles.clear()
        outputs = list(self.compiled.drained.values())
        for edge in self.graph.leaving(self):
            timing.processes.append(self._store(timing, edge.consumer, outputs[edge.stream.number], arrivals))

    def _chunks(self, timing: JobTiming, node: Node, plan: BeatPlan) -> list[tuple[int, int]]:
        """For each request, the beats that are whole by its end, and its own bus words."""
        assert node.transfer
        lengths = np.array([length for _, _, length in node.transfer.rows_of(timing.job.settings)])
        beats = np.searchsorted(plan.elements_after(), lengths.cumsum() // plan.element_bytes, "right")
        return list(zip(beats.tolist(), (-(-8 * lengths // self.graph.bus)).tolist(), strict=True))

    def _load(
        self, timing: JobTiming, load: Node, buffer: Buffer, arrivals: dict[Buffer, Words]
    ) -> Iterator[None]:
        """Finds the first cycle in which each beat can be read."""
        slots, times, plan = timing.slots[load], [0], self.compiled.beats(buffer, loading=True)
        for number, (come, words) in enumerate(self._chunks(timing, load, plan)):
            while (filled := slots.readable(number, None)) is None:
                yield
            beats = come + 1 - len(times)
            if plan.is_direct:
                times += range(filled - beats + DIRECT_IN + 1, filled + DIRECT_IN + 1)
                slots.free(filled + DIRECT_IN)
                continue
            first = max(filled - words + IN_CYCLES, times[-1]) + 1
            times += [first + n * max(words, beats) // beats for n in range(beats)]
            slots.free(times[-1] - 2 * -(-beats // words))
        arrivals[buffer] = np.array(times[1:])

    def _profile(self, timing: JobTiming, arrivals: dict[Buffer, Words]) -> Profile:
        job, (recorded, self._recorded) = timing.job, (self._recorded, None)
        readable = {
            buffer: Banking.of(buffer)
            .passed_at(times[self.compiled.beats(buffer, loading=True).beats_until() - 1])
            .tolist()
            for buffer, times in arrivals.items()
        }
        known = recorded[1] if recorded and recorded[0] is job else self._shortcut(job)
        (port, writes), start = timing.new_ports(), timing.start - 1
        reads = BesideLoads(port, (each for source in self.inputs for each in _requests(timing, source.node)))
        slots = defaultdict[Buffer, Slots](dict)
        caches = {
            buffer: CacheTiming(each, job.settings, slots[each.owner], reads, writes)
            for buffer, each in self.residents.items()
        }
        if isinstance(known, Recording):
            return profile(self.compiled, known.steps(), start, readable, caches)
        loaded = max((int(times[-1]) for times in arrivals.values()), default=0)
        most = loaded + 2 * SAMPLED_STEPS * len(self.compiled.plans) if known.work else job.max_cycles
        run = StepRun(self.compiled, job.inputs, self._arguments(job), most, sampled=bool(known.work))
        return profile(
            self.compiled,
            run.steps,
            start,
            readable,
            caches,
            Sampling(run, known.work) if known.work else None,
        )

    def _run(self, timing: JobTiming, arrivals: dict[Buffer, Words]) -> Iterator[None]:
        """Counts the cycles of the steps, once it is known when the inputs come."""
        while len(arrivals) < len(self.inputs):
            yield
        self.profiles[:] = self.profiles or [self._profile(timing, arrivals)]
        if self.residents:
            timing.end = max(self.profiles[0].end + OUT_CYCLES, self.profiles[0].written)

    def loops(self) -> list[Json]:
        """For `Design.loops`."""
        names = [buffer.name for buffer, each in self.residents.items() if each.is_scattered]
        scattered = [f"{verb} {name} in memory" for name in names for verb in ("reading", "writing")]
        return [row for each in self.profiles for row in each.loops(self.compiled, scattered)]

    def _store(
        self, timing: JobTiming, store: Node, output: Buffer, arrivals: dict[Buffer, Words]
    ) -> Iterator[None]:
        yield from self._run(timing, arrivals)
        end = max([self.profiles[0].end, *(int(times[-1]) for times in arrivals.values())])
        plan, slots, time, gone = self.compiled.beats(output, loading=False), timing.slots[store], 0, 0
        until, after = [0, *plan.beats_until().tolist()], plan.elements_after() * plan.element_bytes
        puts = [
            (until[min(count, output.size) // plan.words * plan.words], at)
            for count, at in self.profiles[0].puts.get(output, ())
        ]
        puts.append((until[-1], end))
        inputs = {each: self.compiled.beats(each, loading=True) for each in arrivals}
        come = {each: its.elements_after() * its.element_bytes for each, its in inputs.items()}
        for whole, words in self._chunks(timing, store, plan):
            while (room := slots.writable()) is None:
                yield
            first, gone = gone, whole
            if plan.is_direct:
                time = puts[bisect.bisect_left(puts, (gone, 0))][1] + DIRECT_OUT
            else:
                time = max(_queued(puts, range(first, gone), words, time), room)
            ahead = (
                times[np.searchsorted(come[each][:-1], after[gone - 1])] for each, times in arrivals.items()
            )
            slots.filled.append(time := max([time, *map(int, ahead)]))

    def build(self, m: Module, site: Site) -> Ports:
        inputs = [new_stream(source.layout, f"i{n}") for n, source in enumerate(self.inputs)]
        outputs = [new_stream(output.layout, f"o{output.number}") for output in self.outputs]
        arguments: dict[str, Value] = {
            name: site.value(register) for name, register in self.registers.items()
        }

        sharers = defaultdict[Buffer, list[CachedStorage]](list)

        def cached(buffer: Buffer, name: str) -> CachedStorage | None:
            ports, resident = self.graph.memory_ports, self.residents.get(buffer)
            if not resident or not ports:
                return None
            return CachedStorage(buffer, name, resident, site, ports, sharers[resident.owner])

        machine = Machine(m, self.compiled, site, arguments, cached, inputs, outputs)
        site.probes[LOAD_STALL] += machine.waits_for_input
        site.fault_line = machine.fault_line
        self._activity = [machine.works, *machine.lacks]
        return inputs, outputs

    def activity(self, ports: Ports) -> list[Value]:
        return self._activity

    def report(self) -> dict[str, list[Json]]:
        return program_report(self.compiled, self.residents)


def program_report(compiled: Compiled, residents: Mapping[Buffer, Resident]) -> dict[str, list[Json]]:
    """For `Node.report`."""
    again = {use for uses in shared_uses(compiled.plans) for use in uses[1:]}
    uses = [(plan, node) for plan in compiled.plans for node in plan.nodes if plan.is_pipelined(node)]
    return {
        "kernels": [plan.operator(node).report() for plan, node in uses if (plan, node) not in again],
        "arrays": [
            _row(each, residents.get(each)) for each in compiled.buffers if each.place is not Place.REGISTERS
        ],
    }


def _row(buffer: Buffer, resident: Resident | None) -> Json:
    row, banking = {"name": buffer.name, "line": str(buffer.line)}, Banking.of(buffer)
    kind = ram_kind(banking.depth)
    if resident:
        kind = "memory, scattered" if resident.is_scattered else "memory"
    return {
        **row,
        "bits": buffer.size * buffer.type.width,
        "kind": kind,
        "banks": banking.count,
        "lanes": buffer.lanes,
    }


def _queued(puts: list[tuple[int, int]], beats: range, words: int, time: int) -> int:
    """The cycle by which a FIFO has the `words` of some beats, if it had those before by `time`."""
    time += max(len(beats), words)
    # The beats beyond each put wait for the next one, and then leave one in a clock.
    for n in range(bisect.bisect_left(puts, (beats.start + 1, 0)), len(puts)):
        left = beats.stop - max(puts[n - 1][0] if n else 0, beats.start)
        time = max(time, puts[n][1] + OUT_CYCLES + max(left, left * words // max(len(beats), 1)))
        if puts[n][0] >= beats.stop:
            break
    return time


def _requests(timing: JobTiming, load: Node) -> Iterator[tuple[int, int, int]]:
    """The cycle, address and length of each request of a load that has been played."""
    assert load.transfer
    slots = timing.slots[load]
    asked = [timing.start] * slots.count + slots.freed
    for time, (_, address, length) in zip(asked, load.transfer.rows_of(timing.job.settings), strict=False):
        yield time, address, length
