"""Arrays to and from the files that the harness's stream sources and sinks use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from tilewright.hls.values.stream_port import Beats
from tilewright.hls.values.types import Words
from tilewright.sim.records import CHUNK_BYTES, Bytes, read_rows, write_rows
from tilewright.soc.streams import AxiStreamPort

_PIECE_BYTES = 512


@dataclass(frozen=True)
class StreamFile:
    """The file of one port. A record is a beat's data bytes, its keep bits, and a byte with last and user."""

    axis: AxiStreamPort
    last: Sequence[int] | None = None
    """The beats that have `tlast`, if not those that end the array's packets."""
    most: int | None = None
    """How many beats are sent, if not all."""

    @property
    def file(self) -> str:
        return f"{self.axis.prefix}.{'bin' if self.axis.is_input else 'hex'}"

    @property
    def _flags_at(self) -> int:
        return self.axis.beat_bytes + -(-self.axis.beat_bytes // 8)

    @property
    def piece_bytes(self) -> int:
        """How much of a record the sink prints at once."""
        return min(self._flags_at + 1, _PIECE_BYTES)

    @property
    def record_bytes(self) -> int:
        return -(-(self._flags_at + 1) // self.piece_bytes) * self.piece_bytes

    def write(self, file: BinaryIO, array: Words, random: np.random.Generator | None) -> int:
        """Append the beats of `array`, with `random` junk in dead lanes. Returns how many there are."""
        beats = self._beats(array)
        for part in self._parts(beats):
            items = self._to_bytes(beats.words[part])
            if (dead := ~self._live_lanes(beats, part)).any():
                items[dead] = random.integers(0, 256, items[dead].shape, np.uint8) if random else 0
            data = self._packed(items)
            rows = np.zeros((len(data), self.record_bytes), np.uint8)
            rows[:, : data.shape[1]] = data
            rows[:, data.shape[1] : self._flags_at + 1] = self._framing(beats, part)
            write_rows(file, rows)
        return len(beats.count)

    def read(self, file: BinaryIO, like: Words, count: int) -> tuple[Words, int, list[str]]:
        """Take `count` beats that should carry an array shaped `like`.

        Returns the array, how many of its words came, and what was wrong with framing or padding.
        """
        port, data_bytes = self.axis.port, self.axis.beat_bytes
        beats = self._beats(like)
        words = np.zeros(like.size, port.type.dtype)
        filled = 0
        faults: dict[str, str] = {}
        for part in self._parts(beats):
            rows = read_rows(file, max(min(part.stop, count) - part.start, 0), self.record_bytes)
            part = slice(part.start, part.start + len(rows))
            live, data = self._live_lanes(beats, part), rows[:, :data_bytes]
            items = self._unpacked(data)
            if not (full := live.all()):
                items[~live] = 0
            values = self._to_words((items if full else items[live]).reshape(-1, items.shape[-1]))
            words[filled : filled + len(values)] = values
            filled += len(values)
            if ((values < port.type.low) | (values > port.type.high)).any():
                faults.setdefault("padding", f"output {port.name}: padding bits do not extend the word")
            if self.axis.word_bits % 8 and (self._packed(items) != data)[live[:, self.axis.byte_lanes]].any():
                faults.setdefault("padding", f"output {port.name}: padding bits are not zero")
            want, got = self._framing(beats, part), rows[:, data_bytes : self._flags_at + 1]
            if np.array_equal(want, got):
                continue
            for signal, wanted, seen in [
                ("tkeep", want[:, :-1], got[:, :-1]),
                ("tlast", want[:, -1:] & 1, got[:, -1:] & 1),
                ("tuser", want[:, -1:] >> 1, got[:, -1:] >> 1),
            ]:
                for beat in np.flatnonzero((wanted != seen).any(axis=1))[:1]:
                    actual, expected = (
                        int.from_bytes(side[beat].tobytes(), "little") for side in (seen, wanted)
                    )
                    place = f"output {port.name}: {signal} of beat {part.start + beat}"
                    faults.setdefault(signal, f"{place} is {actual:#x}, not {expected:#x}")
        return words.reshape(like.shape), filled, list(faults.values())

    def _beats(self, array: Words) -> Beats:
        beats, sent = self.axis.port.beats(array), slice(self.most)
        last = beats.last if self.last is None else np.isin(np.arange(len(beats.last)), self.last)
        return Beats(beats.words[sent], beats.count[sent], last[sent] & self.axis.has_last, beats.first[sent])

    def _parts(self, beats: Beats) -> list[slice]:
        step, total = max(CHUNK_BYTES // self.record_bytes, 1), len(beats.count)
        return [slice(start, min(start + step, total)) for start in range(0, total, step)]

    def _live_lanes(self, beats: Beats, part: slice) -> Words:
        return np.arange(self.axis.port.lanes) < beats.count[part, None]

    def _framing(self, beats: Beats, part: slice) -> Bytes:
        live = np.arange(self.axis.port.lanes + 1)[:, None] > np.asarray(self.axis.byte_lanes)
        keep = np.packbits(live, axis=1, bitorder="little").take(beats.count[part], axis=0)
        flags = beats.last[part].astype(np.uint8) | beats.first[part].astype(np.uint8) << 1
        return np.column_stack([keep, flags])

    def _packed(self, items: Bytes) -> Bytes:
        """The `tdata` of each beat of `items`, which has the axes (beat, lane, word, byte)."""
        items = items[:, :, self.axis.order]
        if self.axis.word_bits % 8 == 0:
            return items.reshape(len(items), self.axis.beat_bytes)
        bits = np.unpackbits(items, axis=3, count=self.axis.word_bits, bitorder="little")
        rows = bits.reshape(len(items), self.axis.port.lanes * self.axis.item_bits)
        return np.packbits(rows, axis=1, bitorder="little")

    def _unpacked(self, data: Bytes) -> Bytes:
        """The inverse of `_packed`, with each word extended to whole bytes."""
        axis, port = self.axis, self.axis.port
        shape = len(data), port.lanes, port.type.words
        if axis.word_bits % 8 == 0:
            items = data.reshape(*shape, axis.word_bits // 8)
        else:
            bits = np.unpackbits(data, axis=1, count=port.lanes * axis.item_bits, bitorder="little")
            bits = bits.reshape(*shape, axis.word_bits)
            sign = np.repeat(bits[..., -1:] * np.uint8(port.type.signed), -axis.word_bits % 8, axis=3)
            items = np.packbits(np.concatenate([bits, sign], axis=3), axis=3, bitorder="little")
        return items[:, :, np.argsort(axis.order)]

    def _to_bytes(self, words: Words) -> Bytes:
        size = -(-self.axis.word_bits // 8)
        if words.dtype == object:
            joined = b"".join((int(word) % (1 << 8 * size)).to_bytes(size, "little") for word in words.flat)
            return np.frombuffer(joined, np.uint8).reshape(*words.shape, size).copy()
        return np.ascontiguousarray(words)[..., None].view(np.uint8)[..., :size].copy()

    def _to_words(self, raw: Bytes) -> Words:
        kind = self.axis.port.type
        if kind.dtype == object:
            return np.array(
                [int.from_bytes(row.tobytes(), "little", signed=kind.signed) for row in raw], object
            )
        wide = np.zeros((len(raw), kind.dtype.itemsize), np.uint8)
        wide[:, : raw.shape[1]] = raw
        if kind.signed:
            wide[:, raw.shape[1] :] = (raw[:, -1:] >> 7) * 255
        return wide.view(kind.dtype).ravel()
