"""Arrays to and from the files that the harness's stream sources and sinks use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from tilewright.hls.stream_port import Beats
from tilewright.hls.types import Words
from tilewright.sim.records import CHUNK_BYTES, Bytes, read_rows, write_rows
from tilewright.soc.axi import Axis

_PIECE_BYTES = 512


@dataclass(frozen=True)
class StreamFile:
    """The file of one port. A record is a beat's data bytes, its keep bits, and a byte with last and user."""

    axis: Axis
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
            data = self._to_bytes(beats.words[part])
            dead = ~self._live_bytes(beats, part)
            data[dead] = random.integers(0, 256, np.count_nonzero(dead), np.uint8) if random else 0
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
            live = self._live_bytes(beats, part)
            raw = rows[:, :data_bytes][live].reshape(-1, self.axis.word_bytes)
            words[filled : filled + len(raw)] = values = self._to_words(raw)
            if ((values < port.type.low) | (values > port.type.high)).any():
                faults.setdefault("padding", f"output {port.name}: padding bits do not extend the word")
            filled += len(raw)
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
        return Beats(beats.words[sent], beats.count[sent], last[sent], beats.first[sent])

    def _parts(self, beats: Beats) -> list[slice]:
        step, total = max(CHUNK_BYTES // self.record_bytes, 1), len(beats.count)
        return [slice(start, min(start + step, total)) for start in range(0, total, step)]

    def _live_bytes(self, beats: Beats, part: slice) -> Words:
        return np.arange(self.axis.beat_bytes) // self.axis.item_bytes < beats.count[part, None]

    def _framing(self, beats: Beats, part: slice) -> Bytes:
        keep = np.packbits(self._live_bytes(beats, part), axis=1, bitorder="little")
        flags = beats.last[part].astype(np.uint8) | beats.first[part].astype(np.uint8) << 1
        return np.column_stack([keep, flags])

    def _to_bytes(self, words: Words) -> Bytes:
        size = self.axis.word_bytes
        if words.dtype == object:
            joined = b"".join((int(word) % (1 << 8 * size)).to_bytes(size, "little") for word in words.flat)
            return np.frombuffer(joined, np.uint8).reshape(len(words), -1).copy()
        raw = np.ascontiguousarray(words).view(np.uint8).reshape(-1, words.itemsize)
        return raw[:, :size].reshape(len(words), -1).copy()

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
