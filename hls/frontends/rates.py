"""Rate changes for any lanes and channels, from the nodes that handle the plain cases.

With several channels, each acts on every channel by itself, and the channels still take turns afterwards.
"""

import math

import numpy as np

from tilewright.errors import CompileError
from tilewright.hls.graph import Framing, Stream, framing_of
from tilewright.hls.graph.graph import ancestors
from tilewright.hls.graph.process import MOST_BLOCK, check_count
from tilewright.hls.graph.regroup import in_groups
from tilewright.hls.kernel import Array, Token, const, delay, kernel, position, select
from tilewright.hls.nodes import gather as plain_gather
from tilewright.hls.nodes import scatter as plain_scatter
from tilewright.hls.nodes.blocks import blockwise
from tilewright.hls.nodes.channels import as_channels
from tilewright.hls.nodes.cut import Cut
from tilewright.hls.nodes.decimate import Decimate
from tilewright.hls.nodes.pingpong import pingpong


def gather(source: Stream, count: int, *, partial: bool = False) -> Stream:
    """Make each `count` tokens of type `T` one token of type `T[count]`.

    A packet that ends within a group runs on into the next; or with `partial`, its last token fills the group.
    """
    channels = _framing("gather", source).channels
    if channels == 1:
        return plain_gather.gather(source, count, partial=partial)
    if partial:
        raise CompileError(
            f"`gather` cannot fill a partial group in {channels} channels. Leave partial out, or use one channel."
        )
    return as_channels(plain_gather.gather(by_channel(source, check_count("gather", count)), count), channels)


def by_channel(source: Stream, count: int) -> Stream:
    """One signal, with `count` tokens of each channel in turn."""
    return _transposed(as_channels(source, 1), count, _framing("gather", source).channels)


def scatter(source: Stream, *, lanes: int | None = None) -> Stream:
    """Make each token of type `T[n]` into `n` tokens of type `T`, `lanes` a beat (by default as many as now)."""
    channels = _framing("scatter", source).channels
    if (
        isinstance(gathered := source.node, plain_gather.Gather)
        and gathered.is_implied
        and lanes in (None, 1)
    ):
        return gathered.inputs[0]
    if channels == 1:
        return plain_scatter.scatter(source, lanes=lanes)
    runs = plain_scatter.scatter(as_channels(source, 1), lanes=lanes)
    return as_channels(_transposed(runs, channels, source.type.dims[0]), channels)


def repeat(source: Stream, count: int, *, lanes: int | None = None) -> Stream:
    """Give each token `count` times, `lanes` a beat (by default as many as now)."""
    framing = _framing("repeat", source)
    if framing.channels == 1:
        return plain_scatter.repeat(source, count, lanes=lanes)
    if lanes in (None, framing.lanes) and not framing.channels % framing.lanes:
        return as_channels(pingpong(as_channels(source, 1), framing.channels, times=count), framing.channels)
    runs = plain_scatter.repeat(as_channels(source, 1), count, lanes=lanes)
    return as_channels(_transposed(runs, framing.channels, count), framing.channels)


def upsample(source: Stream, factor: int, *, lanes: int | None = None) -> Stream:
    """Put `factor - 1` zeros after each token, `lanes` a beat (by default as many as now)."""

    @kernel(afresh=True)
    def stuff(x: Token) -> source.type:  # type: ignore[name-defined]
        return select(position(factor) == 0, x, const(0, source.type.scalar))

    return stuff(repeat(source, check_count("upsample", factor), lanes=lanes))


def downsample(source: Stream, factor: int, phase: int = 0, *, evenly: bool = False) -> Stream:
    """Keep `x[phase::factor]` of each packet or line. Of several lanes, the fewest that keep up are left.

    With `evenly`, the count runs on across packets, so the kept tokens lie `factor` apart whatever their lengths.
    """
    framing, factor = _framing("downsample", source), check_count("downsample", factor)
    lanes, channels = framing.lanes, framing.channels
    if not isinstance(phase, int | np.integer) or not 0 <= phase < factor:
        raise CompileError(f"`downsample` by {factor} needs a phase from 0 to {factor - 1}, not {phase!r}.")
    if channels % lanes == 0:
        whole = in_groups(source, lanes, "downsample") if evenly else source
        return Decimate(whole, factor, int(phase), evenly).outputs[0]
    if phase and evenly and framing.video:
        raise CompileError(
            "`downsample` cannot count evenly across lines in lanes, with a phase. Use phase=0."
        )
    if phase and evenly:
        source, evenly = in_groups(source, factor * channels, "downsample"), False
    enough = -(-lanes // factor)
    before, source = ancestors(source.node), as_channels(skip(source, phase), 1)
    for node in set(ancestors(source.node)).difference(before):
        # A reference gets its packets in the same form at any lanes.
        node.by_packet = False
    if not evenly and lanes % channels == 0 and factor * channels % lanes == 0:
        # Whole beats go first, which needs no storage.
        beats = Decimate(as_channels(source, lanes), factor * channels // lanes, 0).outputs[0]
        source, factor = as_channels(beats, 1), lanes // channels
    group = math.lcm(lanes, factor * channels)
    kept = [n for n in range(group) if n // channels % factor == 0]

    @kernel
    def pick(tokens: Array) -> source.type[len(kept)]:  # type: ignore[name-defined]
        return tokens[kept]

    enough = next(n for n in range(enough, len(kept) + 1) if len(kept) % n == 0)
    return as_channels(blockwise(source, pick, group, kept, enough, afresh=not evenly), channels)


def skip(source: Stream, count: int) -> Stream:
    """Drop the first `count` tokens of each packet or line, in each channel."""
    framing = _framing("skip", source)
    if isinstance(count, int | np.integer) and count == 0:
        return source
    tokens = check_count("skip", count) * framing.channels
    # A delay moves the first token that stays to the start of a beat.
    if late := -tokens % framing.lanes:

        @kernel(afresh=True, flush=late)
        def realign(x: Token) -> source.type:  # type: ignore[name-defined]
            return delay(x, late)

        return as_channels(
            Cut("skip", realign(as_channels(source, 1)), tokens + late).outputs[0], framing.channels
        )
    return Cut("skip", source, tokens).outputs[0]


def take(source: Stream, count: int) -> Stream:
    """Keep the first `count` tokens of each packet or line, in each channel, and end it there."""
    return Cut("take", source, check_count("take", count) * _framing("take", source).channels).outputs[0]


def _framing(user: str, source: object) -> Framing:
    if not hasattr(source, "order"):
        raise CompileError(f"`{user}` takes a stream, not {type(source).__name__}.")
    return framing_of(source.order, user)


def _transposed(source: Stream, rows: int, columns: int) -> Stream:
    """Each block of `rows` by `columns` tokens, column by column."""
    if 1 in (rows, columns):
        return source
    if rows * columns > MOST_BLOCK:
        raise CompileError(
            f"A rate change over all channels spans {rows * columns:,} tokens, and may span {MOST_BLOCK:,}."
        )
    lanes = (framing := framing_of(source.order, "pingpong")).lanes
    group = math.lcm(rows * columns, lanes)
    suits_lanes = all(size % lanes == 0 or lanes % size == 0 for size in (rows, columns))
    if group == rows * columns and suits_lanes and lanes.bit_count() == 1:
        return pingpong(source, (rows, columns), axes=(1, 0))

    @kernel
    def transpose(tokens: Array) -> source.type[group]:  # type: ignore[name-defined]
        return tokens[np.arange(group).reshape(-1, rows, columns).swapaxes(1, 2).ravel()]

    block = rows * columns
    if framing.video or group == block:
        return plain_scatter.scatter(transpose(plain_gather.gather(source, group)), lanes=lanes)
    # Packets end only between blocks, so each result may count as known with the first token of its block.
    whole = in_groups(source, block, "A rate change over all channels")
    needs = np.arange(group) // block * block
    return blockwise(whole, transpose, group, needs.tolist(), lanes, afresh=True)
