"""Chooses what the array's lanes stand for: rewrites a work in the ways that apply, and keeps the fastest."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tilewright.formats.networks.layers import Activation
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.networks.cost import effort
from tilewright.hls.networks.engine import DELAY_STEPS, Engine, Rates, VectorOperation
from tilewright.hls.networks.work import LaneWindow, Location, PixelLoop, Taps, Work, merged

_RECORD_CYCLES = 50
_WIDEST_GROUPS, _WIDEST_WORDS = 16, 256
"""A wider pixel has at most so many groups of channels, and so many words of weights."""
_UNFOLDED_PIXELS, _MOST_COPIES = 4, 8
"""A column of patches is at most so many pixels wide, and all the columns so many times as large as the map."""


def mapped(work: Work, engine: Engine, rates: Rates, members: int) -> list[Work]:
    """The works that do it for so many inferences at once. Of `engine`, only the MACs matter."""

    def cost(*works: Work) -> float:
        loading = sum(each.weight_bytes(engine) + 9 * len(each.bias) for each in works) / rates.bus_bytes
        return sum(effort(each, engine, rates).cycles + _RECORD_CYCLES for each in works) + loading / 2

    def best(plain: Work) -> Work:
        plain, width = _for_members(plain, members), plain.width(engine)
        ways = _widened(plain, engine, width if plain.channels % width else 1)
        return min((way for wide in ways for way in _slid(wide, engine)), key=cost)

    if isinstance(work.weights, Location):
        return [_for_members(each, members) for each in _packed(work, work.weights, engine)]
    work = replace(work, loops=tuple(loop for loop in work.loops if loop.trips > 1))
    unfolded = (works for wide in _widened(work, engine, _UNFOLDED_PIXELS) for works in _unfolded(wide))
    return min(([*map(best, works)] for works in ([work], *unfolded)), key=lambda works: cost(*works))


def _for_members(work: Work, members: int) -> Work:
    """Each activation then holds those of all the inferences, one after another."""
    source, target, second = (
        where.activation.size * (where.activation.constant is None) if where else 0
        for where in (work.source, work.target, work.second)
    )
    return replace(
        work, loops=merged([PixelLoop(members, source, target=target, second=second), *work.loops])
    )


def _packed(work: Work, matrix: Location, engine: Engine) -> list[Work]:
    """For weights that are an activation: first copies them into the order of the weights' RAM."""
    groups, words = ceil_div(work.channels, engine.channels), work.group_bytes(engine) // engine.weight_word
    packed, zero = (
        Location(matrix.activation.like((groups, words, engine.weight_word))),
        matrix.activation.zero,
    )
    copy = Work(
        source=matrix,
        rows=work.channels,
        row_bytes=work.run,
        pitch=work.run,
        loops=(
            PixelLoop(groups, down=engine.channels, target=words * engine.weight_word),
            PixelLoop(words, across=engine.terms, target=engine.weight_word),
            PixelLoop(engine.channels, down=1, target=engine.terms),
        ),
        channels=engine.terms,
        source_zero=zero,
        zero=zero,
        target=packed,
        layer=work.layer,
    )
    return [copy, replace(work, weights=packed)]


def _unfolded(work: Work) -> Iterator[list[Work]]:
    """For a kernel whose rows are short: first copies each column of patches, so that a patch is one run of bytes."""
    shaped = len(work.loops) == 2 and work.tap_rows.trips > 1 and work.tap_rows.spacing == 1
    if work.lanewise or not shaped or work.tap_columns.trips > 1 or not isinstance(work.weights, np.ndarray):
        return
    (rows, columns), run, whole = work.loops, work.run, work.run * work.tap_rows.trips
    height = (rows.trips - 1) * rows.down + work.tap_rows.trips
    if (
        rows.source
        or columns.down
        or columns.source
        or height * columns.trips * run > _MOST_COPIES * work.source.activation.size
    ):
        return
    strips = Location(Activation("strips", (columns.trips, height, run), 1, 0))
    copy = Work(
        **{
            name: getattr(work, name)
            for name in ("source", "rows", "row_bytes", "pitch", "top", "left", "source_zero")
        },
        loops=(
            PixelLoop(height, down=1, target=run),
            PixelLoop(columns.trips, across=columns.across, target=height * run),
        ),
        channels=run,
        zero=work.source_zero,
        target=strips,
        layer=work.layer,
    )
    loops = rows._replace(source=rows.down * run, down=0), columns._replace(source=height * run, across=0)
    flat = replace(work, source=strips, rows=1, row_bytes=whole, top=0, left=0, loops=loops, tap_rows=Taps())
    yield [copy, replace(flat, run=whole, weights=work.weights.reshape(work.channels, 1, 1, whole))]


def _widened(work: Work, engine: Engine, most: int) -> Iterator[Work]:
    """The work; and with up to `most` neighbouring pixels taken as one of more channels, which may fill more lanes."""
    yield work
    channels, width, loop = work.channels, work.width(engine), (work.loops or [PixelLoop(1)])[-1]
    step, span = loop.source + loop.across, work.tap_columns.reach + (work.run or channels)
    unpadded = work.left == 0 and span == work.row_bytes and not any(each.across for each in work.loops)
    if (
        (loop.down or step <= 0 or (loop.source and not unpadded))
        or loop.target != channels
        or (work.second and loop.second != channels * (not work.splat))
        or (step != channels if work.lanewise else isinstance(work.weights, int))
        or work.operation in (VectorOperation.SOFTMAX, VectorOperation.WIDE)
    ):
        return
    for count in range(2, min(most, _WIDEST_GROUPS * width // channels) + 1):
        more = (count - 1) * step
        wide = replace(
            work,
            loops=merged([*work.loops[:-1], PixelLoop(loop.trips // count, *loop.times(count))]),
            row_bytes=work.row_bytes + more * bool(loop.source),
            run=work.run and work.run + more,
            channels=count * channels,
            bias=[*work.bias] * (count if len(work.bias) > 1 else 1),
            scales=[*work.scales] * (count if len(work.scales) > 1 else 1),
        )
        if loop.trips % count or wide.weight_bytes(engine) > _WIDEST_WORDS * engine.weight_word:
            continue
        if isinstance(weights := work.weights, np.ndarray):
            shifts = [[(0, 0)] * 3 + [(n * step, more - n * step)] for n in range(count)]
            weights = np.concatenate([weights if work.lanewise else np.pad(weights, each) for each in shifts])
        yield replace(wide, weights=weights)


def _slid(work: Work, engine: Engine) -> Iterator[Work]:
    """The work; and going down the map, so that each lane multiplies the rows that it read for the pixels above."""
    yield work
    height, down = work.tap_rows.trips, [loop for loop in work.loops if loop.down]
    if not work.lanewise or work.largest or len(down) > 1 or height == 1 or work.tap_rows.spacing > 1:
        return
    (loop,) = down or [PixelLoop(1, down=1)]
    if isinstance(work.weights, int) or work.digits > 1 or loop.down < 1 or loop.source or loop.across:
        return
    if loop.down == 1:
        reads = Taps(ceil_div(height, engine.window), engine.window)
    else:
        reads = Taps(max(loop.down, height - (engine.window - 1) * loop.down))
    first, rows = height - 1 - reads.reach, dict[tuple[int, int], int]()
    for age in range(engine.window):
        for read in range(reads.trips):
            if (row := first + read * reads.spacing - age * loop.down) >= 0 and row not in rows.values():
                rows[read, age] = row
    # A row is kept for at least 2 steps.
    if reads.trips < height and 2 <= reads.trips * work.tap_columns.trips <= DELAY_STEPS:
        loops = (*(each for each in work.loops if not each.down), loop)
        yield replace(work, loops=loops, slide=LaneWindow(first, reads, rows))
