"""Predicts when each record ends, by playing the commands against the bus and the records against the array."""

import math
from dataclasses import dataclass

from tilewright.hdl.sizes import ceil_div
from tilewright.hls.networks.engine import LOOPS, WORD, Destination, Fields, Phase
from tilewright.hls.networks.hardware import softmax
from tilewright.hls.networks.hardware.array import MacArray
from tilewright.hls.networks.hardware.finisher import Finisher
from tilewright.hls.networks.hardware.kernels import Kernels
from tilewright.hls.networks.program import NetworkProgram

JOB_CYCLES = 4
"""Those of a job that lie outside its inferences."""
_ASKING, _ARRIVING, _QUEUEING = 4, 6, 3
"""From one request to the next; from one to its first word, besides the memory's latency; and through a queue."""
_RECORD, _STORING = 8, 10
"""A record's cycles outside the array and the finisher, and those until its last store has been answered."""
_TURN = 5
"""What each request costs a memory that serves one at a time."""


@dataclass(frozen=True)
class MemoryTiming:
    word: int
    """Bytes."""
    latency: int
    in_turn: bool


def record_ends(program: NetworkProgram, kernels: Kernels, memory: MemoryTiming) -> list[int]:
    """In cycles from the start of an inference."""
    ends: list[int] = []
    taken: list[tuple[int, int, float]] = []
    """When each record gives results, and the share of the cycles in which they keep loads waiting."""
    arrivals, asked, bus = [0], -_ASKING, 0
    for number, command in enumerate(program.commands):
        waits = ends[command.after - 1] + 1 if command.after else 0
        asked = max(asked + _ASKING, arrivals[number] + _ASKING, waits)
        words = ceil_div(command.length, min(memory.word, WORD))
        if memory.in_turn:
            first = _after(max(asked, bus) + memory.latency + _TURN, 1, taken)
        else:
            first = max(asked + memory.latency + _ARRIVING, bus)
        bus = (
            _after(first, words, taken)
            if command.store == Destination.ACTIVATIONS and not memory.in_turn
            else first + words
        )
        if command.store == Destination.COMMANDS:
            count = command.length // (2 * WORD)
            arrivals += [first + (n + 1) * words // count + _QUEUEING for n in range(count)]
        elif command.store == Destination.RECORDS:
            record = program.records[len(ends)][1]
            start = max(bus + _QUEUEING, ends[-1] + program.engine.record_words if ends else 0)
            if record["phase"] == Phase.DIVIDE:
                start = max(start, ends[-1] + softmax.CYCLES)
            cycles, share = _duration(record, kernels, memory)
            ends.append(start + cycles)
            taken = [*(span for span in taken if span[1] > bus), (start, ends[-1], share)]
    return ends


def _after(time: int, words: int, taken: list[tuple[int, int, float]]) -> int:
    """When so many words have moved, from `time` on."""
    left = float(words)
    for start, end, share in taken:
        if end <= time:
            continue
        if left <= start - time:
            break
        left, time = left - max(start - time, 0), max(start, time)
        if left <= (end - time) * (1 - share):
            return time + round(left / (1 - share))
        left, time = left - (end - time) * (1 - share), end
    return time + round(left)


def _duration(record: Fields, kernels: Kernels, memory: MemoryTiming) -> tuple[int, float]:
    """A record's cycles, and the share of them in which its results keep loads waiting."""
    counts = [record[f"last_{loop}"] + 1 for loop in LOOPS]
    passes, steps = math.prod(counts[:3]), math.prod(counts[3:])
    computing = steps + (passes - 1) * max(steps, record["drain"] + 1) + record["last_drain"]
    latency = MacArray.latency(kernels, bool(record["lanewise"])) + Finisher.latency(kernels) + _RECORD
    runs, length = (record["last_out_row"] + 1) * (record["last_out_run"] + 1), record["last_out_byte"] + 1
    if not record["out_origin"]:
        return computing + latency, 0 if memory.in_turn else runs * ceil_div(length, WORD) / (
            computing + latency
        )
    places = [record["out"], *(record[f"out_{n}_step"] for n in ("row", "run") if record[f"last_out_{n}"])]
    aligned = math.gcd(memory.word, *places)
    beats = (length + memory.word - 1 + (memory.word - aligned) / 2) / memory.word
    beats = max(math.floor(beats) if aligned == memory.word else beats, ceil_div(length, WORD), 2)
    if memory.in_turn:
        ragged = (aligned < memory.word) + (aligned < memory.word or length % memory.word > 0)
        beats += _TURN + min(ragged, math.ceil(length / memory.word)) * (memory.latency + _TURN)
    cycles = max(computing + min(beats, 2), steps + runs * beats) + latency + _STORING
    return round(cycles), float(memory.in_turn)
