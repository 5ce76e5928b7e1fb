"""Runs an image in NumPy. Each record runs as late as the commands allow, so that a missing wait shows."""

from collections import deque

import numpy as np

from tilewright.hls.networks import engine as e
from tilewright.hls.networks.engine import AddressBase, Destination, Engine, Fields, Phase

Array = np.ndarray
FIRST_GUESS = (1515870810, -1010580540)
"""48/17 and -32/17 with 29 fraction bits: the line from which Newton's method starts."""


def run_image(engine: Engine, image: Array, x: Array, y_bytes: int, scratch_bytes: int) -> Array:
    """The bytes of y. All arrays are flat, and of int8."""
    memory = {AddressBase.IMAGE: image, AddressBase.X: x}
    memory |= {
        AddressBase.Y: np.zeros(y_bytes, np.int8),
        AddressBase.SCRATCH: np.zeros(scratch_bytes, np.int8),
    }
    machine = _Machine(engine, memory)
    commands = deque([image[: e.COMMAND_BYTES]])
    while commands:
        command = e.unpack(e.COMMAND, commands.popleft().tobytes())
        while machine.ended < command["after"]:
            machine.step()
        data = memory[AddressBase(command["origin"])][command["offset"] :][: command["last_byte"] + 1]
        if command["store"] == Destination.COMMANDS:
            commands.extend(data.reshape(-1, e.COMMAND_BYTES))
        else:
            machine.load(Destination(command["store"]), command["address"], data)
    while machine.records:
        machine.step()
    return memory[AddressBase.Y]


def _signed(value: Array | int, bits: int) -> Array:
    return np.asarray((value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1))


def _span(ram: Array, start: int, count: int) -> Array:
    return np.arange(start, start + count) % len(ram)


class _Machine:
    def __init__(self, engine: Engine, memory: dict[AddressBase, Array]) -> None:
        self.engine, self.memory, self.ended = engine, memory, 0
        self.records = deque[Fields]()
        self.activations = np.zeros(engine.activation_bytes, np.int8)
        self.weights = np.zeros(engine.weight_bytes, np.int8)
        self.scales = np.zeros((engine.channels, 3), np.int64)
        """Bias, multiplier, and the shift's byte."""
        self.tables = np.zeros(e.TABLES * e.TABLE, np.int64)
        self.largest = self.total = 0

    def load(self, store: Destination, address: int, data: Array) -> None:
        if store == Destination.RECORDS:
            self.records.append(e.unpack(self.engine.record, data.tobytes()))
            return
        ram: Array
        if store == Destination.SCALES:
            groups = data.reshape(-1, (e.ROWS + 1) * e.WORD)
            pairs = groups[:, e.WORD :].copy().view("<i4").reshape(-1, 2)
            ram, data = self.scales, np.column_stack([pairs, groups[:, : e.WORD].ravel()])
        elif store == Destination.TABLES:
            ram, data = self.tables, data.view("<i8")
        else:
            ram, address = (
                (self.weights, address * e.WORD)
                if store == Destination.WEIGHTS
                else (self.activations, address)
            )
        ram[_span(ram, address, len(data))] = data

    def step(self) -> None:
        r = self.records.popleft()
        counts = [r["last_out_row"] + 1, r["last_out_run"] + 1, r["last_out_byte"] + 1]
        rows, runs, length = np.ix_(*map(np.arange, counts))
        places = (r["out"] + rows * r["out_row_step"] + runs * r["out_run_step"] + length).ravel()
        sums = self._sums(r)
        ram = self.memory[AddressBase(r["out_origin"])] if r["out_origin"] else self.activations
        ram[places] = self._finish(r, sums[:, : len(places) // len(sums)]).ravel()
        self.ended += 1

    def _places(self, r: Fields, name: str, counts: list[int], deltas: list[int]) -> Array:
        """`down` or `across` at each step, with an axis for each loop that changes it."""
        places, travelled, bits = np.full([1] * len(counts), r[name]), 0, self.engine.place_bits
        for count, delta, index in reversed(
            list(zip(counts, deltas, np.ix_(*map(np.arange, counts)), strict=True))
        ):
            step = int(_signed(delta + travelled, bits))
            places, travelled = places + step * index if step else places, travelled + (count - 1) * step
        return _signed(places, bits)

    def _sums(self, r: Fields) -> Array:
        """(pixels, channels of whole passes)."""
        engine, counts = self.engine, [r[f"last_{loop}"] + 1 for loop in e.LOOPS]
        down = self._places(
            r, "down", counts, [r["down_rows"], *[r["down_groups"]] * 2, r["down_tap_rows"], 0, 0]
        )
        across = self._places(r, "across", counts, [*(r[f"across_{n}"] for n in e.LOOPS[:-1]), engine.terms])
        width = engine.lanes if r["lanewise"] else engine.terms
        down, across = down[..., None], across[..., None] + np.arange(width)
        inside = (down >= 0) & (down < r["extent"]) & (across >= 0) & (across < r["row_bytes"])
        read = self.activations[(r["base"] + down + across) % len(self.activations)]
        pixels, groups, steps = counts[0] * counts[1], counts[2], int(np.prod(counts[3:]))
        taps = np.where(inside, read, _signed(r["fill"], 8).astype(np.int8))
        taps = np.broadcast_to(taps, (*counts[:2], taps.shape[2], *counts[3:], width)).reshape(
            pixels, -1, steps, width
        )
        if r["largest"]:
            taps = taps.max(axis=2, keepdims=True)
        shape = (
            1 if r["uniform"] else groups,
            1 if r["one_weight"] else steps,
            1 if r["lanewise"] else e.ROWS,
            width,
        )
        weights = self.weights[_span(self.weights, r["weights"] * engine.lanes, int(np.prod(shape)))].reshape(
            shape
        )
        if r["lanewise"]:
            return _signed((taps * weights[:, :, 0].astype(np.int32)).sum(axis=2), e.LANE_BITS).reshape(
                pixels, -1
            )
        matrix = weights.transpose(1, 3, 0, 2).reshape(steps * width, -1).astype(np.float64)
        return np.asarray(taps.reshape(pixels, -1) @ matrix).astype(np.int64)

    def _finish(self, r: Fields, sums: Array) -> Array:
        first, phase = r["scales"] * self.engine.finishers, r["phase"]
        bias, multiplier, code = self.scales[
            _span(self.scales, first, 1 if r["uniform"] else sums.shape[1])
        ].T
        values = _signed(sums + (255 - self.largest if phase >= Phase.SUM else bias), 32)
        if r["looks_up"]:
            values = self.tables[r["table"] * e.TABLE + values % e.TABLE] + (values >> 8 << 19)
        if phase == Phase.LARGEST:
            self.largest = values.item()
        elif phase == Phase.SUM:
            self.total = int((values + 2048 >> 12).sum())
        elif phase == Phase.DIVIDE:
            multiplier, code = _reciprocal(self.total)
        products = values * multiplier + (code >> 6) * np.where(values < 0, -1 << 30, 1 << 30)
        results = (products >> e.LEAST_SHIFT - 1 >> code % 64) + 1 >> 1
        zero, low, high = (_signed(r[name], 8) for name in ("zero", "low", "high"))
        return np.asarray(np.clip(results + zero, low, high))


def _reciprocal(total: int) -> tuple[int, int]:
    """As a multiplier and a shift's byte."""

    def times(a: int, b: int) -> int:
        return a * b + (1 << 30) >> 31

    zeros = 32 - total.bit_length()
    half = total << zeros >> 1
    guess = FIRST_GUESS[0] + times(half, FIRST_GUESS[1])
    for _ in range(3):
        guess += 4 * times(guess, (1 << 29) - times(half, guess))
    return min(2 * guess, (1 << 31) - 1), 66 - zeros - e.LEAST_SHIFT | 64
