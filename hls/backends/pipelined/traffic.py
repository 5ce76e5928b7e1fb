"""Predicts when the accesses to a buffer in memory must wait."""

from collections import deque

from tilewright.hdl.combiner import QUEUED_RUNS
from tilewright.hls.backends.pipelined.residents import Resident
from tilewright.hls.graph.port_timing import BURSTS, ReadPortTiming, SharedPort, WritePortTiming
from tilewright.hls.values.expr import Settings

ASK, USE, SEND, LAND = 3, 1, 4, 3
"""Cycles from a miss to its request, from a line's last word to its use, from the end of a run to its request, and
from the last response to a write until a line may be asked for."""


class CacheTiming:
    """`reads` and `writes` are shared with the other buffers."""

    def __init__(
        self,
        resident: Resident,
        settings: Settings,
        reads: ReadPortTiming | SharedPort,
        writes: WritePortTiming | SharedPort,
    ) -> None:
        self.base, self.count = resident.base.value(settings), resident.count.value(settings)
        self.line, self.lines, self.size = resident.shape.line, resident.shape.lines, resident.shape.bits // 8
        self.reads, self.writes, self.walks = reads, writes, not resident.is_scattered
        self.whole: dict[int, int] = {}
        """From when each line can be read, the oldest first."""
        self.fills: deque[tuple[int, int]] = deque()
        self.first = self.following = self.held = self.done = 0
        """The open run, the cycle until which writes wait, and that by which those sent have landed."""
        self.sent: deque[tuple[int, int]] = deque()
        self.dirty = range(0)

    def _fetch(self, line: int, now: int) -> int:
        now += ASK
        if line in self.dirty:
            now = self.held = max(now, self.flush(now) + LAND)
            self.dirty = range(0)
        length = min(self.line, self.count - line * self.line) * self.size
        end = self.reads.read(now, self.base + line * self.line * self.size, length, self.reads.word) + USE
        if len(self.whole) == self.lines:
            del self.whole[next(iter(self.whole))]
        self.whole[line] = end
        self.fills.append((end - -(-length // self.reads.word), end))
        return end

    def misses(self, place: int, now: int, hurries: bool) -> bool:
        if place >= self.count:
            return False
        line, along = divmod(place, self.line)
        if now < (self.whole.get(line) or self._fetch(line, now)):
            return True
        if along and not 4 * along % self.line:
            line += 1 + (hurries and self.walks and 2 * along == self.line)
            if line not in self.whole and line * self.line < self.count:
                self._fetch(line, now + 1)
        return False

    def refuses(self, place: int, now: int) -> bool:
        """If not, the write happens."""
        line = place // self.line
        while self.fills and self.fills[0][1] <= now:
            self.fills.popleft()
        if now < self.held or (
            line in self.whole and (now < self.whole[line] or (self.fills and self.fills[0][0] <= now))
        ):
            return True
        if place != self.following or place - self.first == self.line:
            self.flush(now)
            self.first = place
        self.following = place + 1
        if line not in self.dirty:
            lines = [line, self.dirty[0], self.dirty[-1]] if self.dirty else [line]
            self.dirty = range(min(lines), max(lines) + 1)
        return False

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
