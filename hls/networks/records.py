"""One tile of a `Work` as the engine reads it: its record, its weights and its scales."""

from collections.abc import Sequence

import numpy as np

from tilewright.hdl.sizes import ceil_div
from tilewright.hls.networks.engine import LONGEST, LOOPS, ROWS, WORD, Engine
from tilewright.hls.networks.work import Work


def packed_weights(work: Work, channels: range, engine: Engine) -> bytes:
    """In the order of the passes and their steps, with zeros for idle multipliers."""
    width = work.width(engine)
    weights = np.ones((1, 1, 1), np.int8) if work.weights is None else work.weights
    weights = weights.repeat(width, axis=0) if work.uniform else weights[channels.start : channels.stop]
    weights, terms = (weights[..., None], 1) if work.lanewise else (weights, engine.terms)
    padded = np.pad(weights, [(0, -len(weights) % width), (0, 0), (0, 0), (0, -weights.shape[3] % terms)])
    return padded.reshape(len(padded) // width, width, -1, terms).swapaxes(1, 2).tobytes()


def packed_scales(work: Work, channels: range) -> bytes:
    """For each eight channels: a word of their shifts, and then a word each of bias and multiplier."""
    chosen = [0] if work.uniform else list(channels)
    chosen += chosen[-1:] * (-len(chosen) % ROWS)
    codes = np.array([work.scales[n].code for n in chosen], np.uint8).reshape(-1, ROWS)
    pairs = np.array([(work.bias[n], work.scales[n].multiplier) for n in chosen]).astype("<u4")
    return np.hstack([codes, pairs.view(np.uint8).reshape(len(codes), -1)]).tobytes()


def packed_table(table: Sequence[int]) -> bytes:
    return np.array(table, "<i8").tobytes()


def loops(
    work: Work, rows: range, channels: range, held: range, spacing: int, engine: Engine
) -> dict[str, int] | None:
    """The fields that say what to compute, or None if they overflow.

    The source rows `held` are on chip. With several sources, each lies `spacing` after the one before.
    """
    down, across, width, most = work.down, work.across, work.width(engine), 1 << engine.place_bits - 1
    several, groups = len(work.sources) > 1, ceil_div(len(channels), width)
    counts = [len(rows), across.outputs, groups, work.taps_down, across.taps, work.chunks(engine)]
    if max(counts) > LONGEST:
        return None
    tap_rows = spacing if several else down.spacing * work.row_bytes
    fields = {
        "down": (down.reach(rows.start, 1)[0] - held.start) * work.row_bytes,
        "across": across.start + channels.start * work.lanewise,
    }
    for name, steps in (
        ("down", [down.stride * work.row_bytes, 0, 0, tap_rows, 0, 0]),
        ("across", [0, across.stride, width * work.lanewise, 0, across.spacing, engine.terms]),
    ):
        travelled = 0
        for loop, count, step in reversed(list(zip(LOOPS, counts, steps, strict=True))):
            fields[f"{name}_{loop}"], travelled = step - travelled, travelled + (count - 1) * step
        if not -most <= fields[name] <= fields[name] + travelled < most - engine.lanes:
            return None
    return fields | {
        **{f"last_{loop}": count - 1 for loop, count in zip(LOOPS, counts, strict=True)},
        "extent": most if several else len(held) * work.row_bytes,
        "row_bytes": work.row_bytes,
        "drain": (min(len(channels), width) - 1) // engine.finishers,
        "last_drain": (len(channels) - 1) % width // engine.finishers,
        "fill": work.fill,
        "zero": work.zero,
        "low": work.limits[0],
        "high": work.limits[1],
        "lanewise": work.lanewise,
        "uniform": work.uniform,
        "one_weight": work.weights is None,
        "largest": work.largest,
        "looks_up": work.table is not None,
        "phase": work.phase,
    }


def runs(work: Work, rows: int, channels: int) -> dict[str, int]:
    """The fields that say how the results lie. Pixels of whole words that lie side by side make one run."""
    length, counts = channels, [work.across.outputs, rows]
    for level, step in enumerate((work.column_step, work.row_step)):
        if counts[level] > 1 and (step != length or channels % WORD or length * counts[level] > LONGEST):
            break
        length, counts[level] = length * counts[level], 1
    return {
        "out_row_step": work.row_step,
        "out_run_step": work.column_step,
        "last_out_row": counts[1] - 1,
        "last_out_run": counts[0] - 1,
        "last_out_byte": length - 1,
    }
