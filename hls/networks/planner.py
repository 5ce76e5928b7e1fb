"""Turns the works of a network into records, and plans the loads and stores round them."""

import math
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tilewright.hdl.memory_port import LINE_BYTES
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.networks import engine as e
from tilewright.hls.networks import records
from tilewright.hls.networks.commands import (
    Command,
    CommandList,
    Image,
    by_member,
    check_reach,
    prefetched,
    transfers,
)
from tilewright.hls.networks.cost import Effort, effort
from tilewright.hls.networks.engine import CommandKind, Engine, When
from tilewright.hls.networks.fusion import Lowered
from tilewright.hls.networks.placement import Home, Placement, TooSmall, place
from tilewright.hls.networks.tiles import OPERANDS, Footprint, footprint, stage_bytes, staged, tiles
from tilewright.hls.networks.work import Location, Work

_FIRST_TILE, _GROWTH, _LONGEST_TILE = 384, 2, 8192
"""In cycles. Tiles start small, so that a layer starts soon after the one before, and then grow. Those that are
stored end small too."""
_SLICES = 4
"""A record takes at most one part in so many of the RAMs of weights and scales, so that the next ones can load."""


class PlannedRecord(NamedTuple):
    """A record, as the prediction sees it."""

    layer: int
    effort: Effort
    fields: Mapping[str, int]


@dataclass(frozen=True)
class EngineSchedule:
    """What runs for so many inferences at once. `commands` begins with the header's. Layers count as in the network."""

    members: int
    commands: list[Command]
    tasks: list[PlannedRecord]
    scratch_bytes: int


def plan(lowered: Lowered, engine: Engine, image: Image, *, alone: bool) -> EngineSchedule:
    """Raises `TooSmall` if a layer does not fit. If the schedule runs `alone`, what fits stays on chip for a
    whole job."""
    placement = place(lowered, engine.activation_bytes)
    if placement.spills:
        with suppress(TooSmall):
            banded = lowered.in_bands(placement.spills, engine)
            placement, lowered = place(banded, engine.activation_bytes), banded
    planner = _Planner(lowered, placement, engine, image)
    for number, works in enumerate(lowered.works):
        planner.stage = placement.stages.get(number, range(0))
        for work in works:
            planner.add(work, first=work is works[0], last=work is works[-1])
    listed, tasks = planner.list, planner.tasks
    listed.add(
        Command(
            tasks[-1].layer,
            CommandKind.END,
            records=len(tasks),
            stores=listed.stores,
            member=lowered.members - 1,
        )
    )
    stay = {kind for ring in planner.rings.values() if alone and not ring.has_wrapped for kind in ring.sizes}
    commands = [
        replace(each, when=When.FIRST) if each.kind in stay and each.loads_constants else each
        for each in prefetched(
            listed.commands, [task.effort.cycles for task in tasks], lowered.rates.bus_bytes
        )
    ]
    scratch = planner.placement.scratch_bytes + (lowered.members > 1) * min(
        max(y.size for y in lowered.network.outputs.values()), e.LONGEST
    )
    check_reach(scratch)
    return EngineSchedule(lowered.members, image.keep_list(commands), tasks, scratch)


class _Ring:
    """RAMs whose blocks are placed one after another, round and round. Each stays until it is overwritten.

    `sizes` has the bytes that one unit takes in each RAM, and `step` is a unit in the record's field.
    """

    def __init__(self, units: int, sizes: Mapping[CommandKind, int], step: int = 1) -> None:
        self.sizes, self.step, self.needed = sizes, step, np.zeros(units, np.int64)
        """For each unit, how many records must have ended before it may change."""
        self.end, self.starts = 0, dict[Hashable, int]()

    @property
    def has_wrapped(self) -> bool:
        return self.end > len(self.needed)

    def hold(self, block: Hashable, size: int, record: int) -> tuple[int, int | None]:
        """The first of the block's `size` units; and unless it is there already, how many records its load
        waits for."""
        start, capacity = self.starts.get(block), len(self.needed)
        fresh = start is None or start < self.end - capacity
        if start is None or fresh:
            start = self.starts[block] = self.end
            self.end += size
        units = np.arange(start, start + size) % capacity
        after = int(self.needed[units].max())
        self.needed[units] = record + 1
        return start % capacity, after if fresh else None


class _Planner:
    def __init__(self, lowered: Lowered, placement: Placement, engine: Engine, image: Image) -> None:
        self.lowered, self.engine, self.image, self.layer = lowered, engine, image, 0
        self.placement, self.stage = placement, range(0)
        self.list, self.tasks = CommandList(), list[PlannedRecord]()
        block, blocks = engine.scale_word, engine.scale_channels // engine.scale_word
        self.rings = {
            "weights": _Ring(
                engine.weight_bytes // engine.weight_word, {CommandKind.WEIGHTS: engine.weight_word}
            ),
            "biases": _Ring(blocks, {CommandKind.BIASES: 4 * block}, block),
            "scales": _Ring(blocks, {CommandKind.MULTIPLIERS: 4 * block, CommandKind.SHIFTS: block}, block),
            "table": _Ring(e.TABLES, {CommandKind.TABLES: e.WORD * e.TABLE // e.TABLE_WORD}),
            "exponentials": _Ring(e.EXPONENTIAL_TABLES, {CommandKind.EXPONENTIALS: e.WORD * e.TABLE}),
        }
        self.used, self.emptied = np.zeros((2, engine.activation_bytes), np.int32)
        """For each byte on chip: the records that must end before a load writes it, and the stores before
        anything does."""
        sizes = dict(enumerate(map(lowered.size, lowered.network.ends.values()), e.FIRST_DATA))
        sizes[e.SCRATCH] = self.placement.scratch_bytes
        self.initial = {each.before: each.initial.tobytes() for each in lowered.network.state}
        self.filled = {base: np.zeros(size // LINE_BYTES + 1, np.int32) for base, size in sizes.items()}
        """For each line of memory, the stores that must end before a load reads it."""
        self.weight_zero = self.free = 0
        """Where the next tile may begin in its stage."""
        self.lead = 0.0
        """About how many cycles of work the records that have been loaded still hold."""

    def add(self, work: Work, *, first: bool, last: bool) -> None:
        """It may be the `first` and the `last` of its layer."""
        self.layer, self.weight_zero = work.layer, records.weight_zero(work)
        engine, rates, slices = self.engine, self.lowered.rates, self._slices(work)
        blocks = [records.constants(work, each, engine) for each in slices]
        outside = [
            name
            for name in OPERANDS
            if getattr(work, name) and self._home(getattr(work, name)).base is not None
        ]
        room = len(self.stage)
        # A tile that loads the weights again must last as long as that takes.
        stays = work.weight_bytes(engine) <= engine.weight_bytes and len(work.bias) <= engine.scale_channels
        loading = work.weight_bytes(engine) // rates.bus_bytes
        least, left = _FIRST_TILE * len(slices) if stays else 2 * loading, effort(work, engine, rates).cycles
        if stage_bytes(work, outside) > room or left > least:
            room //= 2
        cycles = least if first else max(least, _LONGEST_TILE // _GROWTH)
        for tile in tiles(
            work,
            lambda tile: stage_bytes(tile, outside) <= room,
            lambda tile: not outside or effort(tile, engine, rates).cycles <= cycles,  # noqa: B023
            1 if work.lanewise else engine.pixels,
        ):
            self._tile(tile.clipped(), outside, slices, blocks)
            left -= effort(tile, engine, rates).cycles
            shrinks = left * 2 // 3 if last and "target" in outside else left
            cycles = max(least, min(_GROWTH * cycles, _LONGEST_TILE, shrinks))

    def _slices(self, work: Work) -> list[range]:
        """The channels of each record of a tile."""
        engine, width, size = self.engine, work.width(self.engine), work.group_bytes(self.engine)
        if max(size, 2 * engine.weight_word) > engine.weight_bytes:
            raise TooSmall("weight_bytes", self.layer)
        limits = [e.LONGEST]
        limits += [engine.weight_bytes // _SLICES // size] if size else []
        limits += [engine.scale_channels // _SLICES // width] * (max(len(work.bias), len(work.scales)) > 1)
        limits += [e.DELAY_STEPS // math.prod(work.tap_trips(engine))] * bool(work.slide)
        most, rates, slices = max(min(limits), 1), self.lowered.rates, list[range]()
        busy, loading = effort(work, engine, rates, min(width, work.channels)).cycles, size / rates.bus_bytes
        while rest := range(slices[-1].stop if slices else 0, work.channels):
            # While the loader has little lead, and can gain some, a record waits for only a few weights.
            soon = int(max(self.lead, _FIRST_TILE) / loading) if busy > loading > 0 else most
            groups = ceil_div(len(rest), width)
            groups = (
                max(soon, 1) if 1.5 * soon < min(most, groups) else ceil_div(groups, ceil_div(groups, most))
            )
            slices.append(rest[: groups * width])
            self.lead = max(self.lead - groups * loading, 0) + groups * busy
        return slices

    def _home(self, where: Location) -> Home:
        own = self.lowered.owner(where.activation)
        base, offset = self.placement.homes[own]
        return Home(
            base, where.offset + (offset if own.constant is None else self.image.keep(own.constant.tobytes()))
        )

    def _tile(
        self, tile: Work, outside: list[str], slices: list[range], blocks: list[dict[CommandKind, bytes]]
    ) -> None:
        laid = {name: footprint(tile, name) for name in OPERANDS if getattr(tile, name)}
        spans, addresses = self._lay_out(laid, outside), {}
        for name, each in laid.items():
            addresses[name] = (
                spans[name].start + each.origin if name in outside else self._home(getattr(tile, name)).offset
            )
            tile = staged(tile, name, each) if name in outside else tile
        for channels, block in zip(slices, blocks, strict=True):
            held = self._constants(tile, channels, block)
            for name in outside * (not channels.start):
                if name != "target":
                    self._move(CommandKind.ACTIVATIONS, laid[name], spans[name])
            fields = records.record(tile, channels, addresses, self.engine)
            if fields is None:
                raise TooSmall("activation_bytes", self.layer)
            content = e.pack(self.engine.record if tile.vector else self.engine.array_fields, fields | held)
            waits = max(len(self.tasks) + 1 - e.MOST_RECORDS, 0), int(self.emptied[spans["target"]].max())
            self.list.add(
                Command(
                    self.layer, CommandKind.RECORD, e.IMAGE, self.image.keep(content), len(content), 0, *waits
                )
            )
            self.tasks.append(
                PlannedRecord(
                    self.layer, effort(tile, self.engine, self.lowered.rates, len(channels)), fields
                )
            )
        for span in spans.values():
            self.used[span] = len(self.tasks)
        if "target" in outside:
            self._move(CommandKind.STORE, laid["target"], spans["target"])

    def _lay_out(self, laid: Mapping[str, Footprint], outside: list[str]) -> dict[str, slice]:
        """The bytes on chip that each operand lies within. Tiles follow each other round the stage."""
        stage, size, spans = (
            self.stage,
            sum(laid[n].size for n in outside),
            {},
        )
        if size > len(stage):
            raise TooSmall("activation_bytes", self.layer)
        if outside and not stage.start <= self.free <= stage.stop - size:
            self.free = stage.start
        for name, each in laid.items():
            start = self.free if name in outside else self._home(each.start).offset
            spans[name] = slice(start, start + (each.size if name in outside else each.span))
            self.free += each.size * (name in outside)
        return spans

    def _constants(self, work: Work, channels: range, block: Mapping[CommandKind, bytes]) -> dict[str, int]:
        """Loads what is not on chip, and gives the fields that say where it is."""
        loads = {
            kind: Command(self.layer, kind, e.IMAGE, self.image.keep(content), len(content))
            for kind, content in block.items()
        }
        if isinstance(work.weights, Location):
            size, width, kind = work.group_bytes(self.engine), self.engine.channels, CommandKind.WEIGHTS
            _, offset = self._home(work.weights.after(channels.start // width * size))
            length = ceil_div(len(channels), width) * size
            stores = int(
                self.filled[e.SCRATCH][offset // LINE_BYTES : ceil_div(offset + length, LINE_BYTES)].max()
            )
            loads[kind] = Command(self.layer, kind, e.SCRATCH, offset, length, stores=stores)
        loads[CommandKind.WEIGHTS], fields = replace(loads[CommandKind.WEIGHTS], zero=self.weight_zero), {}
        for name, ring in self.rings.items():
            if own := [loads[kind] for kind in ring.sizes if kind in loads]:
                key = tuple(replace(each, layer=0) for each in own)
                start, after = ring.hold(key, own[0].length // ring.sizes[own[0].kind], len(self.tasks))
                fields[name] = start * ring.step
                for first in own if after is not None else ():
                    for command in transfers(
                        replace(first, address=start * ring.sizes[first.kind], records=after or 0), []
                    ):
                        self.list.add(command)
        return fields

    def _move(self, kind: CommandKind, laid: Footprint, span: slice) -> None:
        """Loads or stores one operand of a tile."""
        base, offset = self._home(laid.start)
        assert base is not None
        lines, stores = (
            slice(offset // LINE_BYTES, ceil_div(offset + laid.span, LINE_BYTES)),
            kind == CommandKind.STORE,
        )
        waits = [self.emptied[span], *([self.filled[base][lines]] if base in self.filled else [])]
        first = Command(
            self.layer, kind, base, offset, laid.run, span.start, int(self.used[span].max(initial=0))
        )
        first = replace(first, stores=0 if stores else max(int(each.max(initial=0)) for each in waits))
        if initial := self.initial.get(laid.start.activation):
            afresh = replace(
                first, when=When.AFRESH, base=e.IMAGE, offset=self.image.keep(initial) + laid.start.offset
            )
            for command in transfers(afresh, laid.repeats):
                self.list.add(command)
            first = replace(first, when=When.CARRIED)
        for command in transfers(first, laid.repeats):
            if base >= e.FIRST_DATA and self.lowered.members > 1:
                for each in by_member(
                    command, self.lowered.owner(laid.start.activation).size, self.placement.scratch_bytes
                ):
                    self.list.add(each)
            else:
                self.list.add(command)
        if stores:
            self.emptied[span] = self.filled[base][lines] = self.list.stores
