"""Predicts a job's cycles by playing the processes of its graph against each other, a row at a time.

Each process is a generator that runs ahead on its own clock, and yields when it needs a time that another has
not yet worked out. Only the read port needs a global order, and it decides when all the others are blocked.
Skip paths are taken to keep up.
"""

from collections.abc import Iterator

from tilewright.hls.graph.derived import settling_time
from tilewright.hls.graph.graph import Graph
from tilewright.hls.graph.node import Node
from tilewright.hls.graph.port_timing import ReadPortTiming, SharedPort, WritePortTiming
from tilewright.hls.graph.slots import Pace, SlotPlan, Slots, Tap, reaches
from tilewright.hls.graph.stream import Stream
from tilewright.hls.graph.transfer import Transfer
from tilewright.hls.interface.design import Job

START = 6
"""Cycles from the start write to the first request, besides those that the derived values take."""
FINISH = 1
"""Cycles from the last write response to done."""
NEVER = 1 << 62


def _buffers(stream: Stream) -> dict[Node, SlotPlan]:
    """The buffers that feed `stream` with no other between."""
    if stream.node.plan:
        return {stream.node: stream.node.plan}
    return {node: plan for source in stream.node.inputs for node, plan in _buffers(source).items()}


class _PendingLoad:
    def __init__(self, transfer: Transfer, tap: Tap, token_bytes: int, job: Job, lead: int) -> None:
        self.tap, self.token_bytes, self.lead = tap, token_bytes, lead
        kept = transfer.unless.value(job.settings)
        tap.slots.filled += [0] * kept
        self.rows = iter(()) if kept else transfer.rows_of(job.settings)
        self.upcoming = next(self.rows, None)

    def urgent(self, time: int) -> bool:
        freed, earlier = self.tap.slots.freed, len(self.tap.slots.filled) - self.lead
        return earlier < 0 or (earlier < len(freed) and freed[earlier] <= time)


class JobTiming:
    """One job. In `Node.play`, a node calls `read` or `write`, or adds to `processes`."""

    def __init__(self, graph: Graph, job: Job, latency: int, *, half_duplex: bool, serial: bool) -> None:
        assert graph.memory_ports
        self.graph, self.job, self.serial = graph, job, serial
        self.slots = {node: Slots(node.plan.slots) for node in graph.nodes if node.plan}
        self.processes: list[Iterator[object]] = []
        self.end = 0
        """When the last process that writes no memory ends."""
        set_up = (expr for node in graph.nodes if node.transfer for expr in node.transfer.set_up())
        own = (expr for node in graph.nodes if node.memory for expr in node.expressions())
        leads = (
            node.plan.turns_lead for node in graph.nodes if node.plan and node.plan.turns_lead is not None
        )
        self.start = START + max(map(settling_time, (*set_up, *own, *leads)), default=0)
        read, write = graph.memory_ports
        self._shared = SharedPort(write, latency, self.start) if half_duplex else None
        self._reads = self._shared or ReadPortTiming(read, latency, self.start)
        self._writes = self._shared or WritePortTiming(write)
        self._readers: list[tuple[int, _PendingLoad]] = []
        self._results: list[Slots] = []
        self._branches: dict[Node, list[tuple[Pace, Tap]]] = {}
        self._taps: dict[Node, dict[Node, Tap]] = {}
        self._filled: set[Node] = set()

    def new_ports(self) -> tuple[ReadPortTiming | SharedPort, WritePortTiming | SharedPort]:
        """For a node that times its own requests, as if it had the memory to itself."""
        assert self.graph.memory_ports
        read, write = self.graph.memory_ports
        shared = self._shared and SharedPort(write, self._reads.latency, self.start)
        return shared or ReadPortTiming(read, self._reads.latency, self.start), shared or WritePortTiming(
            write
        )

    def read(self, transfer: Transfer, buffer: Node, token_bytes: int) -> None:
        """`transfer` fills the slots of `buffer`. A small slot runs dry soonest, and so goes first."""
        plan = buffer.plan
        assert plan
        tap = Tap(plan, plan.written, self.slots[buffer], range(len(plan.written.loops)))
        lead = plan.lead if plan.turns_lead is None else plan.turns_lead.value(self.job.settings)
        self._readers.append((plan.bits, _PendingLoad(transfer, tap, token_bytes, self.job, lead)))

    def write(self, transfer: Transfer, buffer: Node, token_bytes: int) -> None:
        """`transfer` empties the slots of `buffer`."""
        plan = buffer.plan
        assert plan
        tap = plan.reader(self.slots[buffer], range(len(plan.read.loops)), self.job.settings)
        self._results.append(tap.slots)
        self.processes.append(self._store(transfer, tap, token_bytes, plan.delay))

    def fill(self, sink: Node) -> None:
        """Adds the kernels and reductions that fill the buffer `sink`, paced by the buffer with the deepest nest."""
        if sink in self._filled or sink.inputs[0].node.transfer:
            return
        self._filled.add(sink)
        path = [sink.inputs[0]]
        while not (plan := (source := path[-1].node).plan):
            path.append(
                max(source.inputs, key=lambda s: max(len(each.read.loops) for each in _buffers(s).values()))
            )
        pace = Pace(plan.read, plan.delay, list(range(len(plan.read.loops))))
        pace.limit(lambda step: step.tokens(plan.read))
        if source not in self._taps:
            self._taps[source] = {source: plan.reader(self.slots[source], pace.levels, self.job.settings)}
            self.processes.append(self._compute(self._taps[source], self._branches.setdefault(source, [])))
        taps = self._taps[source]
        for node in (stream.node for stream in reversed(path[:-1])):
            node.pace(pace)
            for other, its in (pair for stream in node.inputs for pair in _buffers(stream).items()):
                if its.read == node.outputs[0].order and len(self.graph.leaving(other)) == 1:
                    taps.setdefault(other, Tap(its, its.read, self.slots[other], pace.levels))
        assert sink.plan
        self._branches[source].append(
            (pace, Tap(sink.plan, sink.plan.written, self.slots[sink], pace.levels))
        )
        for other in list(taps):
            self.fill(other)

    def _compute(self, taps: dict[Node, Tap], branches: list[tuple[Pace, Tap]]) -> Iterator[None]:
        nest, limits = branches[0][0].nest, [limit for pace, _ in branches for limit in pace.limits]
        depth = max(tap.depth for tap in (*taps.values(), *(tap for _, tap in branches)))
        paced, time, soonest, free = max(taps.values(), key=lambda tap: tap.shortest), 0, 0, [0] * len(limits)
        for step in nest.in_order(depth, self.job.settings):
            starts = {}
            for tap in (tap for tap in taps.values() if reaches(step, tap.levels)):
                while (ready := tap.ready(step)) is None:
                    yield
                starts[tap] = max(time, ready)
            time = max(starts.values())
            if not any(step.indices[paced.depth :]):
                time = max(time, soonest)
                soonest = time + paced.shortest
            written = [(pace, tap) for pace, tap in branches if reaches(step, tap.levels)]
            for pace, tap in written:
                while (room := tap.slots.writable()) is None:
                    yield
                time = max(time, room - pace.latency)
            began, tokens = time, step.tokens(nest)
            for number, (cycles, levels, slack) in enumerate(limits):
                if reaches(step, levels):
                    free[number] = max(free[number], began) + cycles(step)
                    time = max(time, free[number] - slack)
            for tap, start in starts.items():
                # A few tokens fit the PLM's output registers, and need not wait for the other inputs.
                tap.read(step, start + tokens if tokens <= tap.held else time)
            for pace, tap in written:
                tap.wrote(step, time + pace.latency)

    def _store(self, transfer: Transfer, tap: Tap, token_bytes: int, delay: int) -> Iterator[object]:
        time = 0
        for row, address, length in transfer.rows_of(self.job.settings):
            while (ready := tap.ready(row)) is None:
                yield None
            offered = max(time, ready) + delay
            yield from self._writes.turn(offered)
            time = self._writes.write(offered, address, length, token_bytes) - delay
            tap.read(row, time)

    def cycles(self) -> int:
        for node in self.graph.nodes:
            node.play(self)
        readers = [reader for _, reader in sorted(self._readers, key=lambda pair: pair[0])]
        reads, delivered = self._reads, 0
        while True:
            # Everything that can be known without the next read must be, since it may free a slot.
            known = -1
            while known != (known := sum(len(each.freed) + len(each.filled) for each in self.slots.values())):
                for process in reversed(self.processes):
                    next(process, None)
            asking = [(t, x) for x in readers if x.upcoming and (t := x.tap.slots.writable()) is not None]
            granted = max(reads.free, min((time for time, _ in asking), default=NEVER))
            for results in self._results * self.serial:
                if results.freed and results.filled[len(results.freed) - 1] <= granted:
                    granted = max(granted, results.freed[-1])
            if self._shared and self._shared.writes_before(granted):
                continue
            if not asking:
                # A stride may skip an image's last row, which then comes after the last result has left.
                return max(self._writes.done, delivered + FINISH, self.end) + FINISH
            reader = min((x for time, x in asking if time <= granted), key=lambda x: not x.urgent(granted))
            assert reader.upcoming
            (row, address, length), reader.upcoming = reader.upcoming, next(reader.rows, None)
            reader.tap.wrote(row, delivered := reads.read(granted, address, length, reader.token_bytes))
