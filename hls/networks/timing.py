"""Predicts when each record ends, by playing a schedule's commands against the bus and its records against the
array."""

from collections import deque

from tilewright.hdl.dma import ROWS_IN_FLIGHT
from tilewright.hdl.memory_port import LINE_BYTES
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.graph.port_timing import ReadPortTiming, SharedPort, WritePortTiming
from tilewright.hls.networks import engine as e
from tilewright.hls.networks.commands import Command
from tilewright.hls.networks.engine import CommandKind, VectorOperation
from tilewright.hls.networks.hardware.fetcher import COMMAND_CYCLES, REPEAT_CYCLES
from tilewright.hls.networks.hardware.graph import EngineNodes
from tilewright.hls.networks.hardware.part import Blueprint
from tilewright.hls.networks.planner import EngineSchedule

_QUEUEING, _WAKING, _STORING = 5, 2, 5
"""From a word's arrival to its use; from an end to the command that waited for it; from a store's command to
its read."""


class ScheduleTiming:
    """One run of a schedule, which starts at `start` with `left` inferences to go. `bases` are the tensors'
    addresses."""

    def __init__(
        self,
        schedule: EngineSchedule,
        blueprint: Blueprint,
        nodes: EngineNodes,
        ports: tuple[ReadPortTiming | SharedPort, WritePortTiming | SharedPort],
        bases: list[int],
    ) -> None:
        self.schedule, self.blueprint, self.nodes, self.bases = schedule, blueprint, nodes, bases
        self.reads, self.writes = ports
        self.ends: list[int] = []
        """Of each record."""
        self._arrived: list[int] = []
        self._stored: list[int] = [0]
        self._stealing: deque[list[int]] = deque()
        """For the stores that may still take the read port from a record: from when to when, and how many reads."""
        self._delivered = deque([0] * ROWS_IN_FLIGHT, ROWS_IN_FLIGHT)
        self._taken = deque([0] * (e.MOST_STORES + 1), e.MOST_STORES + 1)
        self._writer_free = 0

    def run(self, start: int, left: int, *, first: bool) -> int:
        """Gives the cycle in which it ends."""
        header = Command(0, CommandKind.COMMANDS, length=e.HEADER_COMMANDS * e.COMMAND_BYTES)
        time = self._load(header, start, 0) + COMMAND_CYCLES
        arrivals = deque([time])
        for command in self.schedule.commands:
            time = max(time, arrivals.popleft()) + COMMAND_CYCLES
            if command.kind == CommandKind.REPEAT or not command.when.holds(
                command.least, left, first=first, resume=False
            ):
                time -= 1
                continue
            time = max(
                time + command.member,
                self._end(command.records) + _WAKING,
                self._stored[command.stores] + _WAKING,
            )
            for run in range(command.repeats * (command.kind != CommandKind.END)):
                time += REPEAT_CYCLES * bool(run)
                if command.kind == CommandKind.STORE:
                    time = max(time, self._taken[0])
                    self._store(command, time, run)
                else:
                    time = max(time, self._delivered[0], self.reads.free - 2)
                    self._delivered.append(self._load(command, time, run))
            if command.kind == CommandKind.COMMANDS:
                count, each = (
                    command.length // e.COMMAND_BYTES,
                    e.COMMAND_BYTES // min(self.blueprint.rates.bus_bytes, e.WORD),
                )
                arrivals += [self._delivered[-1] - each * n + 1 for n in reversed(range(count))]
            elif command.kind == CommandKind.RECORD:
                self._arrived.append(self._delivered[-1] + _QUEUEING)
        return time

    def _address(self, command: Command, run: int) -> int:
        return self.bases[command.base] + command.offset + run * command.stride + command.member * LINE_BYTES

    def _load(self, command: Command, time: int, run: int) -> int:
        blueprint = self.blueprint
        words = {
            CommandKind.WEIGHTS: blueprint.weight_word,
            CommandKind.ACTIVATIONS: blueprint.activation_word,
        }
        token = min(words.get(command.kind, e.WORD), blueprint.rates.bus_bytes)
        before = self._delivered[-1]
        end = self.reads.read(
            max(time + 1, self.reads.free), self._address(command, run), command.length, token
        )
        if command.kind != CommandKind.ACTIVATIONS:
            return end
        # Results have the write port first.
        begin = max(end - ceil_div(command.length, token), before)
        late = self._between_results(begin, ceil_div(command.length, token)) - end
        self.reads.hold(max(late, 0))
        return end + max(late, 0)

    def _between_results(self, time: int, words: float) -> int:
        """When so many words have been written, from `time` on."""
        number = len(self.ends)
        while number and self.ends[number - 1] > time:
            number -= 1
        while number < len(self._arrived):
            start, end = self._start(number), self._end(number + 1, settle=False)
            if time + words <= start:
                break
            if end > time:
                words, time = words - max(start - time, 0), max(start, time)
                idle = 1 - self.schedule.tasks[number].effort.writes / (end - start)
                if words <= (end - time) * idle:
                    return time + round(words / idle)
                words, time = words - (end - time) * idle, end
            number += 1
            if number > len(self.ends):
                self._end(number)
        return time + round(words)

    def _store(self, command: Command, time: int, run: int) -> None:
        lanes, begin = self.blueprint.engine.lanes, max(time + _STORING, self._writer_free)
        self._taken.append(begin)
        token = min(lanes, self.blueprint.rates.bus_bytes)
        taken = self.writes.write(
            begin + self.nodes.read_latency, self._address(command, run), command.length, token
        )
        reads = ceil_div(command.length, lanes)
        self._stealing.append([begin, max(taken - self.nodes.read_latency, begin + reads), reads])
        self._writer_free = max(begin + reads + 1, taken - self.nodes.read_latency - 2 * _STORING)
        if run == command.repeats - 1:
            self._writer_free = self.writes.done + 1
            self._stored.append(self._writer_free + 1)

    def _start(self, number: int) -> int:
        return max(self._arrived[number], self.ends[number - 1] if number else 0)

    def _end(self, count: int, *, settle: bool = True) -> int:
        """When so many records have ended. A record is settled as late as possible, once the stores beside it
        are known."""
        while len(self.ends) < count:
            (_, effort, fields), start = self.schedule.tasks[len(self.ends)], self._start(len(self.ends))
            end = start + effort.cycles + self.nodes.record_latency[VectorOperation(fields["operation"])]
            while self._stealing and self._stealing[0][1] <= start:
                self._stealing.popleft()
            stolen = sum(
                reads * max(min(high, end) - max(low, start), 0) / (high - low)
                for low, high, reads in self._stealing
            )
            idle = effort.cycles - effort.reads
            during = sum(max(min(high, end) - max(low, start), 0) for low, high, _ in self._stealing) / (
                end - start
            )
            end += 0 if fields["holds"] else round(max(stolen - idle * min(during, 1), 0))
            if not settle:
                return end
            self.ends.append(end)
        return self.ends[count - 1] if count else 0
