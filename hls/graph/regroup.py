"""What keeps a node that takes whole groups of tokens right when a packet ends within a group."""

import math
from collections.abc import Sequence
from dataclasses import replace

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream

from tilewright.errors import InputError
from tilewright.hdl.blocks import Blocker, last_lane
from tilewright.hdl.streams import fired, link, pick
from tilewright.hls.graph.framing import Counts, framing_of
from tilewright.hls.graph.graph import ancestors
from tilewright.hls.graph.model import Places, Run
from tilewright.hls.graph.node import Node, Ports
from tilewright.hls.graph.stream import Stream
from tilewright.hls.graph.wiring import RAGGED_PACKETS, Site
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.stream_port import keep_of
from tilewright.hls.values.types import Words


class Regroup(Node):
    """Ignores a `tlast` that comes within a group of `count` tokens, so the packet runs on into the next.

    A beat a clock. If beats may be partial it closes the gaps between them, which unless `direct` takes a latency of 1.
    """

    role = ""

    def __init__(self, source: Stream, count: int, user: str, counted: bool, direct: bool) -> None:
        super().__init__("regroup", [source])
        self.finds_ragged = counted
        self.count, self.user, self.multiple = count, user, math.lcm(count, self.framing.multiple)
        self.latency = int(self.framing.ragged and not direct)
        self.needs_last, self.keeps_up, self.in_step = False, not self.framing.ragged, not self.framing.ragged
        self.output(source.type, replace(self.framing, origin=self))

    def block(self, settings: Settings) -> int:
        return self.count

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        check_whole(self, counts, self.count, self.user)
        return counts

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        tokens = run.tokens(self.inputs[0], places)
        self.counts_out(tokens.shape[:2], run.settings)
        return [tokens]

    def build(self, m: Module, site: Site) -> Ports:
        (i, o), lanes, joining = self.new_ports(), self.framing.lanes, Signal()
        within = ends_within_group(m, i, self.count)
        site.probes[RAGGED_PACKETS] += [fired(i) & within] * self.finds_ragged
        with m.If(fired(i) & i.payload.last):
            m.d.sync += joining.eq(within)
        site.unfinished.append(joining)
        last = i.payload.last & ~within
        if not self.framing.ragged:
            link(m, i, o, last=last)
            return [i], [o]
        m.submodules.rows = rows = Blocker(
            self.inputs[0].type.bits, lanes, lanes, afresh=True, direct=not self.latency
        )
        link(m, i, rows.i, last=last, first=0)
        link(m, rows.o, o, keep=Cat(rows.o.payload.stop > lane for lane in range(lanes)))
        return [i], [o]


def ends_within_group(m: Module, port: stream.Interface, count: int, *, afresh: bool = False) -> Value:
    """Whether the beat on `port` has `last` and leaves a group of `count` tokens open. With `afresh` it closes it."""
    keep, place = keep_of(port.payload), Signal(range(count), name="place_in_group")
    reach = place + pick([Const((lane + 1) % count) for lane in range(len(keep))], last_lane(keep))
    following = Signal.like(place, name="next_place")
    if len(keep) == 1:
        m.d.comb += following.eq(Mux(whole := place == count - 1, 0, reach))
    else:
        m.d.comb += following.eq(Mux(reach >= count, reach - count, reach))
        whole = following == 0
    with m.If(fired(port)):
        m.d.sync += place.eq(Mux(port.payload.last, 0, following) if afresh else following)
    return port.payload.last & ~whole


def check_whole(node: Node, counts: Counts, block: int, user: str | None = None) -> None:
    """Refuses packets or lines that end within a firing of `block` tokens."""
    if counts[-1] % block:
        raise InputError(
            f"{user or node.name} takes {block} tokens at a time, and a {'line' if node.framing.video else 'packet'} "
            f"reaches it with {counts[-1]}. Give it {counts[-1] + -counts[-1] % block}."
        )


def in_groups(source: Stream, count: int, user: str, *, counted: bool = True, direct: bool = False) -> Stream:
    """`source`, with packets of whole groups of `count` tokens. Lines of video stay as they are.

    `direct` is for a reader that registers its input after little logic.
    """
    framing = framing_of(source.order, user)
    if framing.video or not framing.multiple % count:
        return source
    return Regroup(source, count, user, counted, direct).outputs[0]


def in_step(sources: Sequence[Stream], user: str) -> list[Stream]:
    """For streams that meet: where the packets of one have run on into each other, so have those of the others.

    Only the first stream's `tlast` is passed on, so the others need that only to close the gaps between their beats.
    """
    if len(sources) < 2:
        return list(sources)
    joined = (s for s in sources if any(isinstance(node, Regroup) for node in ancestors(s.node)))
    count = math.lcm(*(framing_of(s.order, user).multiple for s in joined))
    return [
        s if number and not framing_of(s.order, user).ragged else in_groups(s, count, user, counted=False)
        for number, s in enumerate(sources)
    ]
