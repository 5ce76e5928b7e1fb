"""What lies round a kernel whose history moves by whole beats only, in a stream whose beats may be partial."""

from collections.abc import Mapping

from amaranth.hdl import Cat, Module, Value
from amaranth.lib import data, stream

from tilewright.hdl.blocks import Blocker, Unblocker, split
from tilewright.hdl.streams import Stage, link
from tilewright.hls.graph.framing import Counts, Framing, Steps
from tilewright.hls.graph.pieces import Pieces, beats_given, beats_taken, shifted_steps
from tilewright.hls.graph.process import first_of

LATENCY = 2


def steps(framing: Framing, counts: Counts, latency: int, interval: int) -> Steps:
    """A packet that starts in mid-beat takes one step more."""
    lanes, length = framing.lanes, counts[-1]
    clocks = shifted_steps(Pieces(block=lanes).starts(counts), length, lanes)
    if clocks.sum() == framing.beats(counts):
        return Steps(framing.beats(counts), latency, interval=interval)
    takes, gives = beats_taken(clocks, length, lanes), beats_given(clocks, length, lanes)
    return Steps(int(clocks.sum()), latency, takes, gives, interval)


def enter(
    m: Module, tokens: stream.Interface, beat: data.View, fields: Mapping[str, Value]
) -> tuple[stream.Interface, dict[str, Value]]:
    """The pieces that `tokens` make, and `fields` in them. `beat` has the marks. Each field has all the lanes."""
    lanes = len(beat.keep)
    items = _by_lane(fields, lanes)
    m.submodules.whole_beats = blocks = Blocker(len(items) // lanes, lanes, lanes)
    link(m, tokens, blocks.i, data=items, keep=beat.keep, last=beat.last, first=first_of(beat).any())
    return blocks.o, _by_field(blocks.o.payload.data, fields, lanes)


def leave(m: Module, firings: stream.Interface, lanes: int) -> stream.Interface:
    """The beats of the packets again, from the results of the pieces."""
    results, marks = firings.payload.results, firings.payload.marks
    fields = {name: results[name] for name, _ in results.shape()}
    items = _by_lane(fields, lanes)
    m.submodules.packets = beats = Unblocker(len(items) // lanes, lanes, range(lanes + 1))
    link(m, firings, beats.i, data=items, stop=marks.stop, last=marks.last, first=marks.first)
    beat, own = beats.o.payload, data.StructLayout({"keep": lanes, "last": 1, "first": 1})
    m.submodules.beat = stage = Stage(data.StructLayout({"results": results.shape(), "marks": own}))
    given = Cat(_by_field(beat.data, fields, lanes).values())
    link(m, beats.o, stage.i, results=given, marks=Cat(beat.keep, beat.last, beat.first))
    return stage.o


def _by_lane(fields: Mapping[str, Value], lanes: int) -> Value:
    return Cat(zip(*(split(field, lanes) for field in fields.values()), strict=True))


def _by_field(items: Value, like: Mapping[str, Value], lanes: int) -> dict[str, Value]:
    fields, start = {}, 0
    for name, field in like.items():
        width = len(field) // lanes
        fields[name] = Cat(item[start : start + width] for item in split(items, lanes))
        start += width
    return fields
