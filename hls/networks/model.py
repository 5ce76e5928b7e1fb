"""Runs an image in NumPy. Records and stores run as late as the commands allow, so that a missing wait shows."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from tilewright.hls.library.requantise import HEADROOM, SQUARE_HEADROOM
from tilewright.hls.networks import engine as e
from tilewright.hls.networks.engine import CommandKind, Engine, Fields, VectorOperation, When
from tilewright.hls.networks.hardware.softmax import FIRST_GUESS

Array = np.ndarray
_MOST_TAPS = 1 << 22
"""Gathered at once."""


def run_image(engine: Engine, image: Array, scratch: Array, data: Sequence[Array]) -> None:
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
            runs = {When.FIRST: not done, When.MANY: left > c["least"], When.FEW: left <= c["least"]}
            if not runs.get(When(c["when"]), True):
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


def _signed(value: Array | int, bits: int) -> Array:
    return np.asarray((value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1))


def _span(ram: Array, start: int, count: int) -> Array:
    return np.arange(start, start + count) % len(ram)


def _scaled(values: Array, multiplier: Array | int, drop: Array | int, twice: Array | int, top: int) -> Array:
    products = values * multiplier + twice * np.where(values < 0, -1 << 30, 1 << 30)
    return np.asarray((products >> 30 - top >> drop) + 1 >> 1)


def _bytes(values: Array, multiplier: Array | int, shift: Array | int, r: Fields, prefix: str = "") -> Array:
    zero, low, high = (_signed(r[prefix + name], 8) for name in ("zero", "low", "high"))
    return np.asarray(
        np.clip(_scaled(values, multiplier, shift % 64, shift >> 6, e.TOP_EXPONENT) + zero, low, high)
    )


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
            self.weights[_span(self.weights, address, len(data))] = data - _signed(zero, 8)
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

        results = _bytes(
            _signed(sums + each(CommandKind.BIASES, "<i4", "biases", "one_bias"), 32),
            each(CommandKind.MULTIPLIERS, "<i4", "scales", "one_scale"),
            each(CommandKind.SHIFTS, "u1", "scales", "one_scale"),
            r,
        )
        if r["looks_up"]:
            tables = (
                self.rams[CommandKind.TABLES].reshape(-1, e.WORD)[:, : e.TABLE_WORD].reshape(e.TABLES, -1)
            )
            results = tables[r["table"], results].astype(np.int64)
        target, second = (places[name][..., warm:].reshape(-1, 1) for name in e.PLACES[3:])
        if r["operation"] == VectorOperation.SOFTMAX:
            results = self._softmax(r, results)
        elif r["operation"]:
            values = _combined(
                r, results, ram[(second + channels * (not r["splat"])) % len(ram)].astype(np.int64)
            )
            results = _bytes(values, r["y_multiplier"], r["y_shift"], r, "y_")
        ram[(target + channels) % len(ram)] = results

    def _sums(self, r: Fields, source: Array, down: Array, across: Array) -> Array:
        """(pixels, channels of whole passes). The places have an axis for the lines along which windows slide."""
        engine, lanewise = self.engine, r["lanewise"]
        groups, *counts = (r[f"last_{loop}"] + 1 for loop in e.TAP_LOOPS)
        group, row, column, chunk, lane = np.ix_(
            *map(np.arange, (groups if lanewise else 1, *counts, engine.lanes if lanewise else engine.chunk))
        )
        source, down, across = (each[(..., *[None] * 5)] for each in (source, down, across))
        down = (down + row * r["tap_down"]) % (1 << engine.place_bits)
        across = across + column * (r["tap_across"] + (counts[2] - 1) * engine.chunk) + chunk * engine.chunk
        across = _signed(across + group * engine.lanes, engine.place_bits) + lane
        inside = (down < r["extent"]) & (across >= 0) & (across < r["row_bytes"])
        read = self.activations[(source + down + across) % len(self.activations)]
        taps = (inside * (read - _signed(r["source_zero"], 8).astype(np.int16))).reshape(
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
        if r["largest"]:
            taps, weights = taps.max(axis=3, keepdims=True), weights[:, -1:]
        warm, length, sums = r["warm"], source.shape[1], np.zeros((), np.int64)
        for age in range(warm + 1):
            own = (
                weights[..., age * engine.pixels :][..., : engine.pixels]
                .swapaxes(2, 3)
                .reshape(groups, -1, engine.lanes)
            )
            sums = sums + (taps[:, warm - age : length - age] * own.astype(np.int32)).sum(axis=3)
        return sums.reshape(-1, groups * engine.lanes)

    def _softmax(self, r: Fields, rows: Array) -> Array:
        table = self.rams[CommandKind.EXPONENTIALS].view("<i8").reshape(-1, e.TABLE)[r["exponentials"]]
        powers = table[rows.max(axis=1, keepdims=True) - rows]
        totals = (powers + 2048 >> 12).sum(axis=1, keepdims=True)

        def times(a: Array, b: Array | int) -> Array:
            return np.asarray(a * b + (1 << 30) >> 31)

        zeros = 32 - np.frexp(totals)[1].astype(np.int64)
        half = totals << zeros >> 1
        guess = FIRST_GUESS[0] + times(half, FIRST_GUESS[1])
        for _ in range(3):
            guess += 4 * times(guess, (1 << 29) - times(half, guess))
        return _bytes(powers, np.minimum(2 * guess, (1 << 31) - 1), e.TOP_EXPONENT + 35 - zeros | 64, r, "y_")


def _combined(r: Fields, first: Array, second: Array) -> Array:
    a, b, operation = (
        first - _signed(r["first_zero"], 8),
        second - _signed(r["second_zero"], 8),
        r["operation"],
    )
    if operation >= VectorOperation.MULTIPLY:
        return np.asarray([a * b, np.maximum(a, b), np.minimum(a, b)][operation - VectorOperation.MULTIPLY])
    (fine, coarse), room = (
        (b, a) if r["second_is_fine"] else (a, b),
        HEADROOM if operation == VectorOperation.ADD else SQUARE_HEADROOM,
    )
    fine = _scaled(fine << room, r["fine_multiplier"], r["fine_drop"], r["fine_drop"] > 0, 0)
    total = (-1) ** r["negates_fine"] * fine + (-1) ** r["negates_coarse"] * (coarse << room - 1)
    return np.asarray(total if operation == VectorOperation.ADD else total * total)
