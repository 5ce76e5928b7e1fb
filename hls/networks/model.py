"""Runs an image in NumPy. Records and stores run as late as the commands allow, so that a missing wait shows."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from tilewright.hls.networks import engine as e
from tilewright.hls.networks.engine import CommandKind, Engine, Fields, VectorOperation, When
from tilewright.hls.networks.vector_model import combined, requantised, rescale, signed, softmax, wide

Array = np.ndarray
_MOST_TAPS = 1 << 22
"""Gathered at once."""


def run_image(
    engine: Engine, image: Array, scratch: Array, data: Sequence[Array], *, resume: bool = False
) -> None:
    """Runs a job. `data` has the inputs and then the outputs, with a row for each inference. All are of int8."""
    machine, done = _Machine(engine), 0
    assert image[: e.COMMAND_BYTES].tobytes() == engine.signature
    while (left := len(data[0]) - done) > 0:
        commands = deque(
            image[e.COMMAND_BYTES : e.HEADER_COMMANDS * e.COMMAND_BYTES].reshape(-1, e.COMMAND_BYTES)
        )
        repeats, stride = 1, 0
        while commands:
            c = e.unpack(e.COMMAND, commands.popleft().tobytes())
            if not When(c["when"]).holds(c["least"], left, first=not done, resume=resume):
                continue
            machine.wait(c["records"], c["stores"])
            kind, length = CommandKind(c["kind"]), c["last_byte"] + 1
            if kind == CommandKind.REPEAT:
                repeats, stride = length, c["offset"]
                continue
            if kind == CommandKind.END:
                done += c["member"] + 1
                break
            memory = (
                [image, scratch][c["base"]]
                if c["base"] < e.FIRST_DATA
                else data[c["base"] - e.FIRST_DATA][done + c["member"]]
            )
            places = c["offset"] + stride * np.arange(repeats)[:, None] + np.arange(length)
            if kind == CommandKind.COMMANDS:
                commands.extend(memory[places].reshape(-1, e.COMMAND_BYTES))
            elif kind == CommandKind.STORE:
                machine.stores.append((memory, places.ravel(), c["address"]))
            else:
                machine.load(kind, c["address"], memory[places.ravel()], c["zero"])
            repeats = 1


def _span(ram: Array, start: int, count: int) -> Array:
    return np.arange(start, start + count) % len(ram)


class _Machine:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.records, self.stores = engine, deque[Fields](), deque[tuple[Array, Array, int]]()
        sizes = {
            CommandKind.ACTIVATIONS: engine.activation_bytes,
            CommandKind.BIASES: 4 * engine.scale_channels,
            CommandKind.MULTIPLIERS: 4 * engine.scale_channels,
            CommandKind.SHIFTS: engine.scale_channels,
            CommandKind.TABLES: e.TABLES * e.TABLE * e.WORD // e.TABLE_WORD,
            CommandKind.EXPONENTIALS: e.EXPONENTIAL_TABLES * e.TABLE * e.WORD,
        }
        self.rams = {kind: np.zeros(size, np.int8) for kind, size in sizes.items()}
        self.weights, self.activations = (
            np.zeros(engine.weight_bytes, np.int16),
            self.rams[CommandKind.ACTIVATIONS],
        )

    def wait(self, records: int, stores: int) -> None:
        while len(self.records) > records:
            self._run(self.records.popleft())
        while len(self.stores) > stores:
            memory, places, address = self.stores.popleft()
            memory[places] = self.activations[_span(self.activations, address, len(places))]

    def load(self, kind: CommandKind, address: int, data: Array, zero: int) -> None:
        if kind == CommandKind.RECORD:
            self.records.append(e.unpack(self.engine.record, data.tobytes()))
        elif kind == CommandKind.WEIGHTS:
            self.weights[_span(self.weights, address, len(data))] = data - signed(zero, 8)
        else:
            self.rams[kind][_span(self.rams[kind], address, len(data))] = data

    def _places(self, r: Fields, name: str) -> Array:
        """With an axis for each loop over pixels."""
        counts, travelled = [r[f"last{level}"] + 1 for level in range(e.PIXEL_LOOPS)], 0
        places = np.full(counts, r[name])
        for level, index in reversed(list(enumerate(np.ix_(*map(np.arange, counts))))):
            step = r[f"{name}{level}"] + travelled
            places, travelled = places + step * index, travelled + (counts[level] - 1) * step
        return places % (1 << self.engine.bits_of(name))

    def _run(self, r: Fields) -> None:
        engine, warm, ram = self.engine, r["warm"], self.activations
        width = engine.lanes if r["lanewise"] else engine.channels
        channels = np.arange(r["last_groups"] * width + r["last_lane"] + 1)
        places = {name: self._places(r, name) for name in e.PLACES}
        taps = math.prod(r[f"last_{loop}"] + 1 for loop in e.TAP_LOOPS) * engine.lanes
        lines = [places[name].reshape(-1, r["last2"] + 1 if warm else 1) for name in e.PLACES[:3]]
        most = max(_MOST_TAPS // taps // lines[0].shape[1], 1)
        parts = (
            self._sums(r, *(each[first : first + most] for each in lines))
            for first in range(0, len(lines[0]), most)
        )
        sums = np.concatenate(list(parts))[:, : len(channels)]

        def each(kind: CommandKind, dtype: str, field: str, uniform: str) -> Array:
            own = self.rams[kind].view(dtype)
            return own[(r[field] + channels * (not r[uniform])) % len(own)].astype(np.int64)

        sums = signed(sums + each(CommandKind.BIASES, "<i4", "biases", "one_bias"), 32)
        multipliers = each(CommandKind.MULTIPLIERS, "<i4", "scales", "one_scale")
        results = requantised(r, sums, multipliers, each(CommandKind.SHIFTS, "u1", "scales", "one_scale"))
        if r["looks_up"]:
            tables = (
                self.rams[CommandKind.TABLES].reshape(-1, e.WORD)[:, : e.TABLE_WORD].reshape(e.TABLES, -1)
            )
            results = tables[r["table"], results].astype(np.int64)
        target, second = (places[name][..., warm:].reshape(-1, 1) for name in e.PLACES[3:])
        if r["operation"] == VectorOperation.SOFTMAX:
            results = softmax(
                r,
                results,
                self.rams[CommandKind.EXPONENTIALS].view("<i8").reshape(-1, e.TABLE)[r["exponentials"]],
            )
        elif r["operation"]:
            seconds = ram[(second + channels * (not r["splat"])) % len(ram)].astype(np.int64)
            results = (
                wide(r, sums, seconds)
                if r["operation"] == VectorOperation.WIDE
                else rescale(r, combined(r, results, seconds))
            )
        ram[(target + np.arange(results.shape[1])) % len(ram)] = results

    def _sums(self, r: Fields, source: Array, down: Array, across: Array) -> Array:
        """(pixels, channels of whole passes). The places have an axis for the lines along which windows slide."""
        engine, lanewise = self.engine, r["lanewise"]
        groups, *counts = (r[f"last_{loop}"] + 1 for loop in e.TAP_LOOPS)
        group, row, column, chunk, lane = np.ix_(
            *map(np.arange, (groups if lanewise else 1, *counts, engine.lanes if lanewise else engine.chunk))
        )
        source, down, across = (each[(..., *[None] * 5)] for each in (source, down, across))
        down = (down + row * r["tap_down"]) % (1 << engine.place_bits)
        step = 0 if lanewise else engine.chunk
        across = across + column * (r["tap_across"] + (counts[2] - 1) * step) + chunk * step
        across = signed(across + group * engine.lanes, engine.place_bits) + lane
        inside = (down < r["extent"]) & (across >= 0) & (across < r["row_bytes"])
        read = self.activations[(source + down + across) % len(self.activations)]
        taps = (inside * (read - signed(r["source_zero"], 8).astype(np.int16))).reshape(
            *source.shape[:2], len(group), -1, lane.size
        )
        words = math.prod(counts) * (1 if lanewise else engine.pixels)
        first, word = r["weights"] * engine.weight_word, engine.weight_word
        weights = self.weights[_span(self.weights, first, word if r["one_weight"] else groups * words * word)]
        weights = np.broadcast_to(weights.reshape(-1, word), (groups * words, word)).reshape(
            groups, words, engine.channels, -1
        )
        if not lanewise:
            matrix = weights.transpose(1, 3, 0, 2).reshape(words * engine.terms, -1).astype(np.float64)
            return np.asarray(taps.reshape(-1, len(matrix)) @ matrix).astype(np.int64)
        weights = weights.astype(np.int64) << np.arange(words)[:, None, None] % counts[2] * e.DIGIT_BITS
        if r["largest"]:
            taps, weights = taps.max(axis=3, keepdims=True), weights[:, -1:]
        warm, length, sums = r["warm"], source.shape[1], np.zeros((), np.int64)
        for age in range(warm + 1):
            own = (
                weights[..., age * engine.pixels :][..., : engine.pixels]
                .swapaxes(2, 3)
                .reshape(groups, -1, engine.lanes)
            )
            sums = sums + (taps[:, warm - age : length - age] * own).sum(axis=3)
        return sums.reshape(-1, groups * engine.lanes)
