"""The timing of the socket's memory ports, against a memory that never stalls."""

from collections import deque
from collections.abc import Iterator
from itertools import pairwise

from tilewright.hdl.memory_port import PortShape
from tilewright.hdl.sizes import ceil_div

BURSTS = 8
"""In flight each way."""
LONGEST_BURST = 256
PAGE = 4096
WRITE_RESPONSE = 4


def _bursts(address: int, length: int, word: int) -> list[int]:
    """The beats of each burst that a request becomes."""
    block = min(LONGEST_BURST, PAGE // word)
    first, end = address // word, ceil_div(address + length, word)
    cuts = [first, *range(first - first % block + block, end, block), end]
    return [stop - start for start, stop in pairwise(cuts)]


class ReadPortTiming:
    """Predicts a read port. `free` is the first cycle in which the arbiter can take another request."""

    def __init__(self, shape: PortShape, latency: int, start: int) -> None:
        self.word, self.latency, self.free = shape.word_bits // 8, max(latency, 1), start
        self._stages = 1 if shape.granule == self.word else 3
        self._address = self._delivered = 0
        self._landed = deque([0] * BURSTS, BURSTS)
        self._queued = shape.lut_ram and self._stages > 1
        self._held = self._stages + 1 + self._queued
        self._words_taken = deque([0] * (self._held + 1), self._held + 1)

    def read(self, granted: int, address: int, length: int, token: int) -> int:
        """The cycle after the last token of a request that is unpacked at `token` bytes a clock."""
        self.free = max(granted + 1, self._address)
        self._address, firsts = self.free, []
        for beats in _bursts(address, length, self.word):
            self._address = max(self._address + 2, self._landed[0])
            firsts.append(max(self._address + self.latency, self._landed[-1]))
            self._landed.append(firsts[-1] + beats)
        tokens, words = ceil_div(length, token), ceil_div(length, self.word)
        spills = address % self.word + length > words * self.word
        # A queue after the aligner hides the beat that gives no word.
        start = max(self._delivered + (spills and not self._queued), firsts[0] + self._stages)
        self._delivered = max(start + tokens, self._landed[-1] + self._stages - 1)
        # Slow unpacking backs up through the socket's few registers to the bus.
        each = self.word // token
        self._words_taken.extend([start] * spills)
        self._words_taken.extend(
            start + min(n * each, tokens) for n in range(max(words - self._held, 1), words + 1)
        )
        self._landed[-1] = max(self._landed[-1], self._words_taken[0] + 1)
        return self._delivered

    def hold(self, cycles: int) -> None:
        """The process took so many cycles longer over the last request's words."""
        self._delivered += cycles
        self._landed[-1] += cycles


class WritePortTiming:
    """Predicts the write port of a storer. `done` is the cycle after the last response so far."""

    QUEUE = 17
    """Words between the storer and the socket."""

    def __init__(self, shape: PortShape) -> None:
        self.word = shape.word_bits // 8
        self._taken = self._address = self._sent = 0
        self._stages = 3 - shape.lut_ram
        self._answered = deque([0] * BURSTS, BURSTS)

    @property
    def done(self) -> int:
        return self._answered[-1]

    def turn(self, offered: int) -> Iterator[bool]:
        """A write waits for no read."""
        return iter(())

    def write(self, offered: int, address: int, length: int, token: int) -> int:
        """The cycle after the storer takes the last token of a row whose first is on offer at `offered`."""
        start, tokens = max(offered, self._taken), ceil_div(length, token)
        self._taken = max(start + 1, self._address)
        self._address = self._taken
        for beats in _bursts(address, length, self.word):
            self._address = max(self._address + 2, self._answered[0])
            self._sent = max(self._sent, self._address + 2) + beats
            self._answered.append(self._sent + WRITE_RESPONSE)
        self._sent = max(self._sent, start + tokens + self._stages + (token < self.word))
        self._answered[-1] = self._sent + WRITE_RESPONSE
        return max(start + tokens, self._sent - self.QUEUE - self._stages + 1)


class SharedPort:
    """Both of the above, where the memory serves one request at a time. `done` is when it is next idle."""

    READ, WRITE = 12, 12
    """The cycles that a request takes besides its beats, and a read besides the latency."""
    PEEK = 10
    """The same for reading the beat that a write fills only in part."""

    def __init__(self, shape: PortShape, latency: int, start: int) -> None:
        self.word, self.latency, self.free = shape.word_bits // 8, latency, start
        self.done = self._delivered = 0
        self._offers: list[list[int]] = []

    def read(self, granted: int, address: int, length: int, token: int) -> int:
        self.free = max(granted + 1, self.done)
        first = self.free + self.READ + self.latency
        self._delivered = max(first + 1, self._delivered) + ceil_div(length, token)
        # The last two words wait in registers, and no longer hold the port.
        self.done = max(first + ceil_div(length, self.word), self._delivered - 2 * self.word // token)
        return self._delivered

    def hold(self, cycles: int) -> None:
        self._delivered, self.done = self._delivered + cycles, self.done + cycles

    def turn(self, offered: int) -> Iterator[bool]:
        """Yields until `writes_before` lets the write go."""
        self._offers.append(waiting := [offered])
        while waiting:
            yield True

    def writes_before(self, granted: int) -> bool:
        """Lets the first waiting write go, if it finds the port idle before the read that is granted next."""
        self._offers.sort()
        goes = bool(self._offers) and max(self._offers[0][0] + 1, self.done) <= granted
        if goes:
            self._offers.pop(0).clear()
        return goes

    def write(self, offered: int, address: int, length: int, token: int) -> int:
        head, tokens = address % self.word, ceil_div(length, token)
        beats = ceil_div(head + length, self.word)
        peeks = min(bool(head) + bool((head + length) % self.word), beats)
        start = max(offered + 1, self.done) + peeks * (self.PEEK + self.latency)
        self.done = max(start + self.WRITE + beats, offered + tokens + 5)
        return max(offered + tokens, self.done - WritePortTiming.QUEUE - 3)
