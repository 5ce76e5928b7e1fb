"""Chooses the blocks, tiles and panels of a regular nest, from the user's tiles and lanes and the width of the bus."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tilewright.errors import CompileError
from tilewright.hdl.memory_port import LINE_BYTES
from tilewright.hls.backends.tiled.nest import NEAR, RegularNest, halos_of
from tilewright.hls.graph import Axis, Nest
from tilewright.hls.graph.loops import Halo
from tilewright.hls.ir import form
from tilewright.hls.transforms.tile import Sizes, tile

MOST_LANES = 1024
MOST_GROWN = 8192
"""The elements to which a block may grow."""


def tiled(
    program: form.Program, tiles: Mapping[str, int], lanes: Mapping[str, int], bus: int
) -> form.Program:
    """Each nest of `program`, tiled for itself. `tiles` and `lanes` are by the names of the loops."""
    body: form.Body = []
    for top in program.body:
        body += tile(replace(program, body=[top]), _sizes(RegularNest(top), tiles, lanes, bus), lanes).body
    return replace(program, body=body)


def word_lanes(word: int, lanes: int, span: int) -> int:
    """The elements that move in a clock between the bus and a PLM that is read or written `lanes` at a time.

    That is up to the `word` elements of the bus, a multiple or a factor of `lanes`, and a factor of a row's `span`.
    """
    options = (word >> halved for halved in range(word.bit_length()))
    return next(n for n in options if span % n == 0 and (n % lanes == 0 or lanes % n == 0))


def panel_width(tile: int, unit: int, *, least: int, bus: int, bits: int) -> int:
    """The narrowest part of a `tile` that is a multiple of `unit` and has `least` elements; or else the whole tile.

    A narrow panel lets computing start early, but its rows of `bits`-bit elements must make bursts that fill the bus.
    """
    least = max(least, max(4 * bus, 8 * LINE_BYTES) // bits)
    return next((n for n in range(unit, tile, unit) if tile % n == 0 and n >= least), tile)


def _sizes(nest: RegularNest, wanted: Mapping[str, int], unroll: Mapping[str, int], bus: int) -> Sizes:
    lanes = {axis: unroll[axis.name] for axis in nest.lanes}
    if (count := math.prod(lanes.values())) > MOST_LANES:
        raise CompileError(
            f"The unroll factors come to {count} lanes, and the limit is {MOST_LANES}. Lower one."
        )
    backwards = {
        a for read in nest.reads.values() for factors in read.factors for a, f in factors.items() if f < 0
    }
    tiles = {a: a.size.high if a in backwards else min(wanted[a.name], a.size.high) for a in lanes}
    tiles = {axis: size + -size % lanes[axis] for axis, size in tiles.items()}
    # A reduced index that fits one tile needs no loop over tiles, and so no totals in RAM.
    blocks = {axis: size for axis, size in tiles.items() if axis in nest.outputs or size < axis.size.high}
    for group in (*nest.groups_in(nest.terms), *nest.groups_in(nest.results)):
        _grow(blocks, halos_of(group), nest.outputs)
    sizes = {
        a.name: {"block": n, "tile": tiles[a]} if n > tiles[a] else {"tile": n} for a, n in blocks.items()
    }

    # The operands that lack the last axis stay on chip while panels along it pass by. Each panel must keep the lanes
    # busy for twice as long as those operands take to load.
    last, reads = nest.outputs[-1], nest.reads_in(nest.terms)
    staying = sum(read.buffer.type.width for read in reads if last not in read.axes)
    if len(nest.outputs) > 1 and staying:
        narrowest = min(read.buffer.type.width for read in reads)
        panel = panel_width(
            tiles[last], lanes[last], least=2 * count * staying // bus, bus=bus, bits=narrowest
        )
        sizes[last.name] |= {"panel": panel} if panel < tiles[last] else {}
    return sizes


def _grow(blocks: dict[Axis, int], halos: Sequence[Halo], outputs: Sequence[Axis]) -> None:
    """Makes a block of several tiles, where neighbouring tiles would read much of the same data."""
    for halo in halos:
        short = [
            abs(f) * (a.size.high - 1)
            for a, f in halo.factors.items()
            if a not in blocks and a.size.high <= NEAR
        ]
        for axis in (axis for axis in outputs if axis in halo.factors):
            while blocks[axis] < min(NEAR * (halo.margin + sum(short)), axis.size.high):
                nest = Nest(tuple(other.by(size) for other, size in blocks.items()))
                if 2 * math.prod(map(nest.extent, halos)) > MOST_GROWN:
                    break
                blocks[axis] *= 2
