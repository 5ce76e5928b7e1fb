"""Predicts a memory design's cycles by playing its processes against each other, a row at a time.

Each process is a generator that runs ahead on its own clock, and yields when it needs a time that another has
not yet worked out. Only the read port needs a global order, and it decides when all the others are blocked.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tilewright.hdl.accumulator import Accumulator
from tilewright.hdl.plm import Plm
from tilewright.hls.dataflow.derived import settling_time
from tilewright.hls.dataflow.graph import Graph, Stream
from tilewright.hls.dataflow.kernel_node import KernelNode
from tilewright.hls.expr import Settings
from tilewright.hls.memory.buffer import Buffer
from tilewright.hls.memory.loops import Iteration
from tilewright.hls.memory.port_timing import ReadPort, WritePort
from tilewright.hls.memory.reduction import Reduction
from tilewright.hls.memory.transfer import Load, Store

START = 6
"""Cycles from the start write to the first request, besides those that the derived values take."""
READ = Plm.LATENCY - 1
"""Cycles from a PLM's reader taking a step to its token."""
FINISH = 1
"""Cycles from the last write response to done."""


@dataclass
class _Slots:
    """When each slot of a buffer, counted from the start of the job, changes hands."""

    count: int
    filled: list[int] = field(default_factory=list)
    freed: list[int] = field(default_factory=list)
    rows: dict[int, list[int]] = field(default_factory=dict)

    def writable(self) -> int | None:
        earlier = len(self.filled) - self.count
        return 0 if earlier < 0 else self.freed[earlier] if earlier < len(self.freed) else None

    def readable(self, row: int | None) -> int | None:
        slot = len(self.freed)
        if row is not None and row < len(rows := self.rows.get(slot, ())):
            return rows[row]
        return self.filled[slot] if slot < len(self.filled) else None

    def free(self, time: int) -> None:
        self.rows.pop(len(self.freed), None)
        self.freed.append(time)


class _Tap:
    """Where a process reads or writes a buffer. `levels` places the buffer's loops in the process's nest."""

    def __init__(self, buffer: Buffer, slots: _Slots, levels: Sequence[int], *, reads: bool) -> None:
        self.slots, self.levels, self.inner = slots, set(levels), levels[buffer.outer :]
        loops = (buffer.nest if reads else buffer.writes[0]).loops[buffer.outer :]
        self.row = next(
            (n for n, loop in zip(self.inner, loops, strict=True) if loop.axis is buffer.row_axis), None
        )
        self.depth = 1 + max([-1, *levels[: buffer.outer], -1 if self.row is None else self.row])

    def active(self, step: Iteration) -> bool:
        """Whether tokens pass here: not before the last iteration of a loop that was reduced away."""
        return all(last for level, last in enumerate(step.last) if level not in self.levels)

    def ends(self, step: Iteration, *, but: int | None = None) -> bool:
        return all(step.last[level] for level in self.inner if level < len(step.last) and level != but)

    def wrote(self, step: Iteration, time: int) -> None:
        if self.ends(step):
            self.slots.filled.append(time)
        elif self.row is not None and self.ends(step, but=self.row):
            self.slots.rows.setdefault(len(self.slots.filled), []).append(time + 1)


class _Job:
    def __init__(self, graph: Graph, settings: Settings) -> None:
        self.settings = settings
        self.slots = {node: _Slots(node.geometry.slots) for node in graph.nodes if isinstance(node, Buffer)}
        self.finished = 0

    def compute(self, sink: Buffer) -> Iterator[None]:
        """The kernels and reductions that fill `sink`, paced by the buffer with the deepest nest."""
        path = [sink.inputs[0]]
        while not isinstance(path[-1].node, Buffer):
            path.append(max(path[-1].node.inputs, key=_deepest))
        source = path.pop().node
        assert isinstance(source, Buffer)
        nest, levels, latency = source.nest, list(range(len(source.nest.loops))), READ
        taps = {source: _Tap(source, self.slots[source], levels, reads=True)}
        passes: list[int] = []
        for node in (stream.node for stream in reversed(path)):
            assert isinstance(node, KernelNode | Reduction)
            latency += node.latency
            if isinstance(node, Reduction):
                passes += [levels[node.level] + 1] * (node.totals > 1)
                levels = levels[: node.level] + levels[node.level + 1 :]
            else:
                beside = [b for stream in node.inputs for b in _buffers(stream) if b.nest == node.order]
                taps = {b: _Tap(b, self.slots[b], levels, reads=True) for b in beside} | taps
        output = _Tap(sink, self.slots[sink], levels, reads=False)
        lanes = {axis: nest.span(axis) or 1 for axis in nest.axes}
        extents = [{axis: nest.extent(axis, depth) for axis in lanes} for depth in range(len(nest.loops) + 1)]

        def count(step: Iteration, depth: int) -> int:
            """The tokens in one iteration of the first `depth` loops, within `step`."""
            return math.prod(
                -(-min(n, extents[depth][axis]) // lanes[axis]) for axis, n in step.extents.items()
            )

        time = 0
        for step in nest.iterate(max(tap.depth for tap in (*taps.values(), output)), self.settings):
            inputs = [tap for tap in taps.values() if tap.active(step)]
            starts = {}
            for tap in inputs:
                while (
                    ready := tap.slots.readable(None if tap.row is None else step.indices[tap.row])
                ) is None:
                    yield
                starts[tap] = max(time, ready)
            time = max(starts.values())
            if writes := output.active(step):
                while (room := output.slots.writable()) is None:
                    yield
                time = max(time, room - latency)
            tokens = count(step, len(step.last))
            # Totals in RAM need a few cycles between one pass over them and the next.
            runs = max((tokens // count(step, n) for n in passes if n > len(step.last)), default=0)
            time += max(tokens, runs * Accumulator.SHORTEST_PASS)
            for tap in inputs:
                if tap.ends(step):
                    # A few tokens fit the PLM's output registers, and need not wait for the other inputs.
                    tap.slots.free(starts[tap] + tokens if tokens <= READ else time)
            if writes:
                output.wrote(step, time + latency)

    def store(self, store: Store) -> Iterator[None]:
        source = store.inputs[0].node
        assert isinstance(source, Buffer)
        tap = _Tap(source, self.slots[source], range(len(source.nest.loops)), reads=True)
        port, time, token = WritePort(store.shape), 0, store.inputs[0].type.bits // 8
        for row, address, length in store.rows_of(self.settings):
            while (ready := tap.slots.readable(None if tap.row is None else row.indices[tap.row])) is None:
                yield
            time = port.write(max(time, ready) + READ, address, length, token) - READ
            if tap.ends(row):
                tap.slots.free(time)
        self.finished = port.done + FINISH


def _buffers(stream: Stream) -> list[Buffer]:
    """The buffers that feed `stream` with no other between."""
    if isinstance(stream.node, Buffer):
        return [stream.node]
    return [buffer for source in stream.node.inputs for buffer in _buffers(source)]


def _deepest(stream: Stream) -> int:
    return max(len(buffer.nest.loops) for buffer in _buffers(stream))


class _Loader:
    def __init__(self, load: Load, buffer: Buffer, job: _Job) -> None:
        self.tap = _Tap(buffer, job.slots[buffer], range(len(load.nests[0].loops)), reads=False)
        self.rows = iter(load.rows_of(job.settings))
        self.upcoming = next(self.rows, None)
        self.token = load.outputs[0].type.bits // 8

    def urgent(self, time: int) -> bool:
        slots = self.tap.slots
        return len(slots.freed) == len(slots.filled) and (not slots.freed or slots.freed[-1] <= time)


def predict_cycles(
    graph: Graph, loads: Sequence[Load], store: Store, settings: Settings, latency: int, serial: bool
) -> int:
    job = _Job(graph, settings)
    processes = [job.compute(buffer) for buffer in job.slots if not buffer.load] + [job.store(store)]
    filled_by = {buffer.load: buffer for buffer in job.slots}
    loaders = [_Loader(load, filled_by[load], job) for load in loads]
    results = next(slots for buffer, slots in job.slots.items() if buffer is store.inputs[0].node)
    limits = [nest.limits(n)[1] for t in (*loads, store) for nest in t.nests for n in range(len(nest.loops))]
    port = ReadPort(loads[0].shape, latency, START + max(map(settling_time, limits)))

    while not job.finished:
        for process in processes:
            next(process, None)
        asking = [(t, x) for x in loaders if x.upcoming and (t := x.tap.slots.writable()) is not None]
        if not asking:
            continue
        granted = max(port.free, min(time for time, _ in asking))
        if serial and results.freed and results.filled[len(results.freed) - 1] <= granted:
            granted = max(granted, results.freed[-1])
        loader = min((x for time, x in asking if time <= granted), key=lambda x: not x.urgent(granted))
        assert loader.upcoming
        (row, address, length), loader.upcoming = loader.upcoming, next(loader.rows, None)
        loader.tap.wrote(row, port.read(granted, address, length, loader.token))
    return job.finished
