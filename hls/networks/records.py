"""One tile of a `Work` as the engine reads it: its record, its weights, its scales and its tables."""

from collections.abc import Mapping, Sequence

import numpy as np

from tilewright.hdl.sizes import ceil_div
from tilewright.hls.networks import engine as e
from tilewright.hls.networks.cost import holds
from tilewright.hls.networks.engine import CommandKind, Engine
from tilewright.hls.networks.work import Location, PixelLoop, Work


def constants(work: Work, channels: range, engine: Engine) -> dict[CommandKind, bytes]:
    """What must be on chip for some of its channels, and is in the image."""

    def each(values: Sequence[int], dtype: str) -> bytes:
        own = np.array(values[channels.start : channels.stop] if len(values) > 1 else values).astype(dtype)
        return np.pad(own, (0, -len(own) % engine.scale_word), "edge").tobytes()

    found = {
        CommandKind.BIASES: each(work.bias, "<i4"),
        CommandKind.MULTIPLIERS: each([scale.multiplier for scale in work.scales], "<i4"),
        CommandKind.SHIFTS: each([scale.code for scale in work.scales], "u1"),
    }
    if not isinstance(work.weights, Location):
        found[CommandKind.WEIGHTS] = (
            (_weights(work, channels, engine) + weight_zero(work)).astype(np.int8).tobytes()
        )
    if work.table:
        # By a result's bits, and not by its value.
        entries = np.roll(np.array(work.table, np.int8), 128).reshape(-1, e.TABLE_WORD)
        found[CommandKind.TABLES] = np.pad(entries, [(0, 0), (0, e.WORD - e.TABLE_WORD)]).tobytes()
    if work.vector and work.vector.exponentials:
        found[CommandKind.EXPONENTIALS] = np.array(work.vector.exponentials, "<i8").tobytes()
    return found


def weight_zero(work: Work) -> int:
    """What is added to its weights in memory, so that they are int8."""
    if isinstance(work.weights, Location):
        return work.weights.activation.zero
    return min(127 - int(np.max(work.weights)), 0) + max(-128 - int(np.min(work.weights)), 0)


def _weights(work: Work, channels: range, engine: Engine) -> np.ndarray:
    """Words of (channels, terms), in the order of the passes and their steps, with zeros for idle multipliers."""
    if not isinstance(work.weights, np.ndarray):
        return np.full(engine.weight_word, work.weights, np.int8)
    width, weights = work.width(engine), work.weights[channels.start : channels.stop]
    groups, reads, columns = ceil_div(len(weights), width), work.tap_trips(engine)[0], weights.shape[2]
    if not work.lanewise:
        padded = np.pad(weights, [(0, -len(weights) % width), (0, 0), (0, 0), (0, -work.run % engine.chunk)])
        return padded.reshape(groups, width, -1, engine.terms).swapaxes(1, 2)
    lanes = np.pad(weights, [(0, -len(weights) % width), (0, 0), (0, 0)])
    lanes = lanes.reshape(groups, engine.pixels, engine.channels, *weights.shape[1:]).transpose(3, 0, 4, 2, 1)
    words = np.zeros(
        (groups, reads, columns, engine.channels, engine.terms // engine.pixels, engine.pixels), weights.dtype
    )
    for (read, age), row in work.slide.rows.items() if work.slide else (((n, 0), n) for n in range(reads)):
        words[:, read, :, :, age] = lanes[row]
    return words


def record(
    tile: Work, channels: range, addresses: Mapping[str, int], engine: Engine
) -> dict[str, int] | None:
    """Every field but those that say where its constants are, or None if one overflows.

    The tile has been `clipped`, and `addresses` are those of its operands on chip.
    """
    width, most, trips = tile.width(engine), 1 << engine.place_bits - 1, tile.tap_trips(engine)
    groups, loops = (
        ceil_div(len(channels), width),
        [*[PixelLoop(1)] * e.PIXEL_LOOPS, *tile.loops][-e.PIXEL_LOOPS :],
    )
    starts = {
        "source": addresses["source"],
        "down": tile.top,
        "across": tile.left + channels.start * tile.lanewise,
        "target": addresses["target"] + tile.results(channels.start),
        "second": addresses.get("second", 0) + channels.start * (not tile.splat),
    }
    first, reads, warm = (*tile.slide[:2], tile.slide.warm) if tile.slide else (0, tile.tap_rows, 0)
    starts = {
        name: start + step for (name, start), step in zip(starts.items(), loops[-1].times(-warm), strict=True)
    }
    starts["down"] += first
    loops[-1] = loops[-1]._replace(trips=loops[-1].trips + warm)
    chunked = (trips[2] - 1) * engine.chunk * (not tile.lanewise)
    reaches = {
        "down": reads.reach * tile.pitch,
        "across": tile.tap_columns.reach + chunked + tile.lanewise * len(channels),
    }
    fields = dict.fromkeys(engine.record, 0)
    for name, start in starts.items():
        unit, travelled, spread = tile.pitch if name == "down" else 1, 0, 0
        fields[name] = start * unit
        for level, loop in reversed(list(enumerate(loops))):
            step = getattr(loop, name) * unit * (loop.trips > 1)
            fields[f"{name}{level}"] = step - travelled
            travelled, spread = travelled + (loop.trips - 1) * step, spread + (loop.trips - 1) * abs(step)
        if name in reaches and abs(fields[name]) + spread + reaches[name] + engine.lanes >= most:
            return None
    if max(groups, *trips) > e.LONGEST:
        return None
    return fields | {
        **{f"last{level}": loop.trips - 1 for level, loop in enumerate(loops)},
        **{f"last_{loop}": count - 1 for loop, count in zip(e.TAP_LOOPS, (groups, *trips), strict=True)},
        **(tile.vector.fields if tile.vector else {}),
        "operation": tile.operation,
        "tap_down": reads.spacing * tile.pitch,
        "tap_across": tile.tap_columns.spacing - chunked,
        "extent": tile.rows * tile.pitch,
        "row_bytes": tile.row_bytes,
        "last_lane": (len(channels) - 1) % width,
        "warm": warm,
        "source_zero": tile.source_zero,
        "zero": tile.zero,
        "low": tile.limits[0],
        "high": tile.limits[1],
        "lanewise": tile.lanewise,
        "largest": tile.largest,
        "holds": holds(tile, engine, groups),
        "looks_up": tile.table is not None,
        "one_weight": isinstance(tile.weights, int),
        "one_bias": len(tile.bias) == 1,
        "one_scale": len(tile.scales) == 1,
        "splat": tile.splat,
    }
