"""Predicts when the accesses to a buffer in memory must wait."""

from collections import deque
from collections.abc import Iterable

from tilewright.hdl.combiner import QUEUED_RUNS
from tilewright.hls.backends.pipelined.residents import Resident
from tilewright.hls.graph.port_timing import BURSTS, ReadPortTiming, SharedPort, WritePortTiming
from tilewright.hls.values.expr import Settings

ASK, USE, SEND, LAND = 3, 1, 4, 3
"""Cycles from a miss to its request, from a line's last word to its use, from the end of a run to its request, and
from the last response to a write until a line may be asked for."""
Slots = dict[tuple["CacheTiming", int], int]
"""From when each line in a cache can be read, the oldest first."""


def _spanning(span: range, start: int, stop: int) -> range:
    return range(min(span.start, start), max(span.stop, stop)) if span else range(start, stop)


class BesideLoads:
    """The read port, as the caches find it. `loads` has the cycle, address and length of each other request."""

    def __init__(self, port: ReadPortTiming | SharedPort, loads: Iterable[tuple[int, int, int]]) -> None:
        self.port, self.word, self.loads = port, port.word, deque(sorted(loads))

    def read(self, now: int, address: int, length: int) -> int:
        while self.loads and self.loads[0][0] <= now:
            self.port.read(*self.loads.popleft(), self.word)
        return self.port.read(now, address, length, self.word)


class CacheTiming:
    """`whole` is shared with the buffers of the same cache, and `reads` and `writes` with all."""

    def __init__(
        self,
        resident: Resident,
        settings: Settings,
        whole: Slots,
        reads: BesideLoads,
        writes: WritePortTiming | SharedPort,
    ) -> None:
        self.base, self.count = resident.base.value(settings), resident.count.value(settings)
        self.line, self.lines, self.size = resident.shape.line, resident.shape.lines, resident.shape.bits // 8
        self.reads, self.writes, self.whole, self.ahead = reads, writes, whole, resident.ahead
        self.lanes, self.part = resident.shape.lanes, self.line // resident.shape.parts
        self.fills: deque[tuple[int, int]] = deque()
        self.first = self.following = self.held = self.done = 0
        """The open run, the cycle until which writes wait, and that by which those sent have landed."""
        self.sent: deque[tuple[int, int]] = deque()
        self.dirty = self.stale = range(0)
        """The lines with writes that may not have landed, and the places of those that went round the cache."""
        self.writes_around, self.ends_short = resident.shape.writes_around, resident.ends_short

    def _fetch(self, line: int, now: int) -> int:
        now += ASK
        if line in self.dirty:
            now = self.held = max(now, self.flush(now) + LAND)
            self.dirty = range(0)
        length = min(self.line, self.count - line * self.line) * self.size
        end = self.reads.read(now, self.base + line * self.line * self.size, length) + USE
        if len(self.whole) == self.lines:
            del self.whole[next(iter(self.whole))]
        self.whole[self, line] = end
        self.fills.append((end - -(-length // self.reads.word), end))
        return end

    def misses(self, place: int, now: int, hurries: bool) -> bool:
        if place >= self.count:
            return False
        if self.stale and self.stale.start - self.lanes < place < self.stale.stop:
            self.whole.clear()
            self.stale = range(0)
            return True
        line, along = divmod(place, self.line)
        ready = self.whole.get((self, line)) or self._fetch(line, now)
        if along + self.lanes > self.line and (line + 1) * self.line < self.count:
            ready = max(ready, self.whole.get((self, line + 1)) or self._fetch(line + 1, now))
        if now < ready:
            return True
        if along % self.part < self.lanes and (part := along // self.part):
            line += part if hurries and part <= self.ahead else 1
            if (self, line) not in self.whole and line * self.line < self.count:
                self._fetch(line, now + 1)
        return False

    def refuses(self, place: int, mask: int, now: int) -> bool:
        """If not, the write happens."""
        while self.fills and self.fills[0][1] <= now:
            self.fills.popleft()
        ready = not self.writes_around and self.whole.get((self, place // self.line))
        if now < self.held or (ready and (now < ready or (self.fills and self.fills[0][0] <= now))):
            return True
        if self.writes_around and mask:
            self.stale = _spanning(self.stale, place, place + mask.bit_length())
        while mask:
            start, carried = (mask & -mask).bit_length() - 1, (mask | mask - 1) + 1
            self._add(place + start, (carried & -carried).bit_length() - 1 - start, now)
            now, mask = now + 1, mask & carried
        self.held = max(self.held, now)
        return False

    def _add(self, place: int, count: int, now: int) -> None:
        is_short = self.ends_short and (self.following - self.first) % self.lanes
        if is_short or place != self.following or place + count - self.first > self.line:
            self.flush(now)
            self.first = place
        self.following, line = place + count, place // self.line
        if line not in self.dirty:
            self.dirty = _spanning(self.dirty, line, line + 1)

    def flush(self, now: int) -> int:
        """Ends the open run. Gives the cycle by which every write has landed."""
        if count := self.following - self.first:
            self.writes.write(
                now + SEND, self.base + self.first * self.size, count * self.size, self.writes.word
            )
            self.first, self.done = self.following, self.writes.done
            self.sent.append((self.done, count))
            while len(self.sent) > QUEUED_RUNS + BURSTS or sum(n for _, n in self.sent) > 2 * self.line:
                self.held = max(self.held, self.sent.popleft()[0] - self.line * self.size // self.writes.word)
        return self.done
