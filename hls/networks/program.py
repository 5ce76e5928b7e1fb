"""Cuts each layer's work into records, plans the loads that feed them, and lays all that out as one image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.networks.layers import Activation, Layer, Network
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.networks import engine as e
from tilewright.hls.networks import records
from tilewright.hls.networks.engine import AddressBase, Destination, Engine, Fields
from tilewright.hls.networks.folding import fold
from tilewright.hls.networks.lowering import keeps_bytes, lower
from tilewright.hls.networks.placement import Home, TooSmall, band_bytes, place
from tilewright.hls.networks.work import Location, Work

_FIRST_BAND = 1024
"""Bytes. Bands start small, so that a layer starts soon, and then double."""
_SLICES = 4
"""A record takes at most one part in so many of the weights' RAM, so that the next ones can load."""


@dataclass(frozen=True)
class Command:
    layer: int
    store: Destination
    origin: AddressBase
    offset: int
    length: int
    address: int = 0
    after: int = 0


@dataclass(frozen=True)
class NetworkProgram:
    """`commands` begins with the one that the engine issues by itself. Layers count as in the network."""

    engine: Engine
    commands: Sequence[Command]
    records: Sequence[tuple[int, Fields]]
    image: bytes
    scratch_bytes: int


class Lowered:
    """A network as the work of each layer, for engines of so many MACs."""

    def __init__(self, network: Network, macs: int) -> None:
        self.network, self.shape = network, Engine(macs, 0, 0)
        self.same: dict[Activation, Activation] = {}
        """For a reshaped activation, the one whose bytes it shares."""
        folded = fold(network)
        self.works = [self._works(folded[layer]) if layer in folded else [] for layer in network.layers]

    def _works(self, layer: Layer) -> list[Work]:
        source = self.same.get(layer.x, layer.x)
        if keeps_bytes(layer) and (layer.output, source) != (self.network.y, self.network.x):
            self.same[layer.output] = source
            return []
        return [work.widened(self.shape) for work in lower(layer)]

    def weight_bytes(self) -> tuple[int, int]:
        """The most that one pass needs, and the sum of all."""
        sizes = [
            (
                work.group_bytes(self.shape),
                1 if work.uniform else ceil_div(work.channels, work.width(self.shape)),
            )
            for works in self.works
            for work in works
        ]
        return max(size for size, _ in sizes), sum(size * groups for size, groups in sizes)


def compile_network(lowered: Lowered, engine: Engine) -> NetworkProgram:
    """Raises `TooSmall` if a layer does not fit."""
    planner = _Planner(lowered, engine)
    for number, works in enumerate(lowered.works):
        planner.layer = number
        for work in works:
            planner.add(work)
    return planner.program()


class _Ring:
    """A RAM whose blocks are placed one after another, round and round. Each stays until it is overwritten."""

    def __init__(self, size: int) -> None:
        self.needed = np.zeros(size, np.int64)
        """For each unit, how many records must have ended before it may change."""
        self.end, self.starts = 0, dict[bytes, int]()

    def hold(self, content: bytes, size: int, record: int) -> tuple[int, int | None]:
        """The block's address, and unless it is there already, its command's `after`."""
        start, capacity = self.starts.get(content), len(self.needed)
        fresh = start is None or start < self.end - capacity
        if start is None or fresh:
            start = self.starts[content] = self.end
            self.end += size
        units = np.arange(start, start + size) % capacity
        after = int(self.needed[units].max())
        self.needed[units] = record + 1
        return start % capacity, after if fresh else None


class _Planner:
    def __init__(self, lowered: Lowered, engine: Engine) -> None:
        self.engine, self.same, self.layer = engine, lowered.same, 0
        self.placement = place(lowered.network, lowered.works, lowered.same, engine.activation_bytes)
        self.commands: list[Command] = []
        self.records: list[tuple[int, dict[str, int]]] = []
        self.data, self.offsets = bytearray(), dict[bytes, int]()
        self.rings = {
            Destination.WEIGHTS: _Ring(engine.weight_bytes // engine.macs),
            Destination.SCALES: _Ring(engine.channels // e.ROWS),
            Destination.TABLES: _Ring(e.TABLES),
        }
        sizes = {None: engine.activation_bytes, AddressBase.SCRATCH: self.placement.scratch_bytes}
        sizes[AddressBase.Y] = lowered.network.y.size
        self.touched = {origin: np.zeros(size, np.int32) for origin, size in sizes.items()}
        """For each byte, the records that must end before a command may write it on chip, or read it in memory."""
        self.held, self.free = range(0), 0
        """The rows at the end of the stage, and the address after them."""

    def add(self, work: Work) -> None:
        engine, width = self.engine, work.width(self.engine)
        size = work.group_bytes(engine)
        if size > engine.weight_bytes:
            raise TooSmall("weight_bytes", self.layer)
        most = min(max(engine.weight_bytes // _SLICES // size, 1) * width, engine.channels // _SLICES)
        slices = _cut(range(work.channels), e.LONGEST if work.uniform else most)
        blocks = [
            (records.packed_weights(work, each, engine), records.packed_scales(work, each)) for each in slices
        ]
        stays = sum(len(weights) for weights, _ in blocks) <= engine.weight_bytes
        stays &= work.uniform or work.channels <= engine.channels
        self.held = range(0)
        for rows in self._bands(work, small=stays):
            for channels, (weights, scales) in zip(slices, blocks, strict=True):
                fields = self._constants(work, weights, scales)
                if not channels.start:
                    held, starts = self._sources(work, rows)
                self._record(work, rows, channels, held, starts, fields)

    def _home(self, where: Location) -> Home:
        own = self.same.get(where.activation, where.activation)
        origin, offset = self.placement.homes[own]
        return Home(
            origin, where.offset + (offset if own.constant is None else self._kept(own.constant.tobytes()))
        )

    def _kept(self, content: bytes) -> int:
        """Its offset among the image's data."""
        if content not in self.offsets:
            self.offsets[content] = len(self.data)
            self.data += content + bytes(-len(content) % e.WORD)
        return self.offsets[content]

    def _load(self, store: Destination, source: Home, length: int, address: int, after: int) -> None:
        assert source.origin is not None
        unit = 1 if store == Destination.ACTIVATIONS else e.WORD
        for part in _cut(range(length), e.LONGEST):
            offset, to = source.offset + part.start, address + part.start // unit
            self.commands.append(Command(self.layer, store, source.origin, offset, len(part), to, after))

    def _constants(self, work: Work, weights: bytes, scales: bytes) -> dict[str, int]:
        """Loads what is not on chip, and gives the fields that say where it is."""
        engine = self.engine

        def hold(store: Destination, content: bytes, unit: int, addresses: int) -> int:
            start, after = self.rings[store].hold(content, ceil_div(len(content), unit), len(self.records))
            if after is not None:
                self._load(
                    store,
                    Home(AddressBase.IMAGE, self._kept(content)),
                    len(content),
                    start * addresses,
                    after,
                )
            return start

        table = None if work.table is None else records.packed_table(work.table)
        return {
            "weights": hold(Destination.WEIGHTS, weights, engine.macs, engine.macs // e.WORD)
            * engine.macs
            // engine.lanes,
            "scales": hold(Destination.SCALES, scales, (e.ROWS + 1) * e.WORD, e.ROWS)
            * e.ROWS
            // engine.finishers,
            "table": hold(Destination.TABLES, table, len(table), e.TABLE) if table else 0,
        }

    def _bands(self, work: Work, *, small: bool) -> Iterator[range]:
        """The rows of results, in runs. If each band loads the weights again, bands are as large as they can be."""
        count, first = sum(self._home(source).origin is not None for source in work.sources), 0
        if not count:
            yield from _cut(range(work.down.outputs), e.LONGEST)
            return
        room, whole = len(self.placement.stages[self.layer]) // count, band_bytes(work, work.down.outputs)
        most = room // 4 if small else room if whole <= room else room // 2
        size = _FIRST_BAND if small else most
        while first < work.down.outputs:
            spare = max(min(size, most) - band_bytes(work, 1), 0)
            rows = (
                work.down.outputs
                if whole <= min(size, most)
                else 1 + spare // (work.down.stride * work.row_bytes)
            )
            yield (band := range(first, min(first + min(rows, e.LONGEST), work.down.outputs)))
            first, size = band.stop, 2 * size

    def _sources(self, work: Work, rows: range) -> tuple[range, list[int]]:
        """Brings on chip the rows that the band reads. Gives them, and their address for each source."""
        low, high = (min(max(end, 0), work.rows) for end in work.down.reach(rows.start, len(rows)))
        homes, pitch = [self._home(source) for source in work.sources], work.row_bytes
        starts = [home.offset + low * pitch for home in homes]
        staged = [number for number, home in enumerate(homes) if home.origin is not None]
        if not staged:
            return range(low, high), starts
        # Rows that the band before has left are not loaded again, until the stage is full.
        stage = self.placement.stages[self.layer]
        kept = len(range(low, self.held.stop)) if len(homes) == 1 else 0
        if not stage.start <= self.free <= stage.stop - len(staged) * (high - low - kept) * pitch:
            kept, self.free = 0, stage.start
        for number in staged:
            origin = homes[number].origin
            offset = starts[number] + kept * pitch
            length = (high - low - kept) * pitch
            waits = [self.touched[None][self.free : self.free + length]]
            waits += [self.touched[origin][offset : offset + length]] if origin in self.touched else []
            after = max(int(each.max(initial=0)) for each in waits)
            self._load(Destination.ACTIVATIONS, Home(origin, offset), length, self.free, after)
            starts[number], self.free = self.free - kept * pitch, self.free + length
        self.held = range(low, high)
        return self.held, starts

    def _record(
        self, work: Work, rows: range, channels: range, held: range, starts: list[int], fields: dict[str, int]
    ) -> None:
        engine, number = self.engine, len(self.records)
        spacing = (starts[:2][-1] - starts[0]) % engine.activation_bytes
        loops = records.loops(work, rows, channels, held, spacing, engine)
        if loops is None:
            raise TooSmall("activation_bytes", self.layer)
        origin, start = self._home(work.target)
        start += rows.start * work.row_step + channels.start
        span = (len(rows) - 1) * work.row_step + (work.across.outputs - 1) * work.column_step + len(channels)
        self.touched[origin][start : start + span] = number + 1
        for address in starts:
            self.touched[None][address : address + len(held) * work.row_bytes] = number + 1
        fields |= loops | records.runs(work, len(rows), len(channels))
        self.records.append(
            (self.layer, fields | {"base": starts[0], "out": start, "out_origin": origin or 0, "ends": 0})
        )
        after = max(number + 1 - e.RECORD_QUEUE_WORDS // engine.record_words, 0)
        length = e.WORD * engine.record_words
        self.commands.append(
            Command(self.layer, Destination.RECORDS, AddressBase.IMAGE, len(self.data), length, 0, after)
        )
        self.data += bytes(length)

    def program(self) -> NetworkProgram:
        engine = self.engine
        self.records[-1][1]["ends"] = 1
        size = max(len(self.data) + 2 * e.COMMAND_BYTES * len(self.commands), self.placement.scratch_bytes)
        if size >> e.OFFSET_BITS or len(self.records) >> e.AFTER_BITS:
            raise InputError(
                f"The network's image or scratch memory needs {size:,} bytes, and the engine reaches "
                f"{1 << e.OFFSET_BITS:,}. Use a smaller model."
            )
        slots = (command for command in self.commands if command.store == Destination.RECORDS)
        for slot, (_, fields) in zip(slots, self.records, strict=True):
            self.data[slot.offset : slot.offset + slot.length] = e.pack(engine.record, fields)

        # The engine fetches the first command. Each run of them then begins by fetching the next run.
        runs = [range(0), *_cut(range(len(self.commands)), e.COMMANDS_AT_ONCE - 1)]
        data = e.COMMAND_BYTES * (len(self.commands) + len(runs) - 1)
        data += -data % 64
        listed = [Command(0, Destination.COMMANDS, AddressBase.IMAGE, 0, e.COMMAND_BYTES)]
        for number, run in enumerate(runs):
            if following := runs[number + 1 : number + 3]:
                layer, count = self.commands[run.start].layer, len(following[0]) + len(following) - 1
                offset = e.COMMAND_BYTES * (len(listed) + len(run))
                listed.append(
                    Command(layer, Destination.COMMANDS, AddressBase.IMAGE, offset, e.COMMAND_BYTES * count)
                )
            for command in self.commands[run.start : run.stop]:
                listed.append(
                    replace(command, offset=command.offset + data * (command.origin == AddressBase.IMAGE))
                )
        words = b"".join(
            e.pack(e.COMMAND, vars(each) | {"tag": engine.tag, "last_byte": each.length - 1})
            for each in listed[1:]
        )
        return NetworkProgram(
            engine, listed, self.records, words.ljust(data, b"\0") + self.data, self.placement.scratch_bytes
        )


def _cut(whole: range, most: int) -> list[range]:
    return [whole[first : first + most] for first in range(0, len(whole), most)]
