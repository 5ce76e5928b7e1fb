"""The engine's sizes, and the formats of what it reads. The compiler and the hardware agree through this file alone.

An image is a list of commands, and the data that they load. A command copies bytes from memory into one of the
engine's RAMs, or into its queue of commands or of records. A record is one loop nest over data that is on chip.
Commands run in order, and so do records. A record starts when it has arrived, so its command comes after those for its
data. A command waits until `after` records have ended, so that it overwrites nothing that is still needed.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from amaranth.utils import exact_log2

from tilewright.hdl.sizes import ceil_div

FORMAT = 1
WORD = 8
"""Bytes that a load or a store moves in a clock."""
ROWS = 8
"""Dot products in the array, and so the output channels of one pass."""
LONGEST = 1 << 16
"""The most bytes of a load or a store, and the most trips of a loop."""
OFFSET_BITS, AFTER_BITS = 30, 24
COMMAND_BYTES, COMMANDS_AT_ONCE = 16, 16
RECORD_QUEUE_WORDS = 512
TABLE, TABLES = 256, 2
"""Entries in a table, and tables on chip."""
LEAST_SHIFT = 21
LANE_BITS = 24
"""Of the accumulators that only lanewise records use."""
LOOPS = ("rows", "columns", "groups", "tap_rows", "tap_columns", "chunks")

Fields = Mapping[str, int]


class AddressBase(IntEnum):
    """What an offset into memory counts from. Where results go, `IMAGE` stands for the chip."""

    IMAGE, Y, SCRATCH, X = range(4)


class Destination(IntEnum):
    """Where a command's bytes go."""

    COMMANDS, RECORDS, ACTIVATIONS, WEIGHTS, SCALES, TABLES = range(6)


class Phase(IntEnum):
    """A softmax is three records: one finds the largest value, one sums the exponentials, and one divides."""

    NONE, LARGEST, SUM, DIVIDE = range(4)


COMMAND: Fields = {
    "tag": 14,
    "after": AFTER_BITS,
    "address": 26,  # In bytes for activations, in channels for scales, and else in words.
    "offset": OFFSET_BITS,
    "origin": 2,
    "store": 3,
    "last_byte": 16,
}


@dataclass(frozen=True)
class Engine:
    """Every size is a power of two."""

    macs: int
    activation_bytes: int
    weight_bytes: int

    @property
    def terms(self) -> int:
        """Of each dot product."""
        return self.macs // ROWS

    @property
    def lanes(self) -> int:
        """Channels that a lanewise record works on at once, with a multiplier each."""
        return 2 * self.terms

    @property
    def finishers(self) -> int:
        """Sums that are scaled to bytes in a clock."""
        return self.lanes // ROWS

    @property
    def channels(self) -> int:
        """Whose biases and scales fit on chip."""
        return 512 * self.finishers

    @property
    def address_bits(self) -> int:
        return int(exact_log2(self.activation_bytes))

    @property
    def place_bits(self) -> int:
        """Of the signed offsets of a tap's row, and of its byte in that row."""
        return self.address_bits + 3

    @property
    def tag(self) -> int:
        """In every command, so that an engine refuses the image of another."""
        sizes = f"{FORMAT} {self.macs} {self.activation_bytes} {self.weight_bytes}"
        return zlib.crc32(sizes.encode()) % ((1 << COMMAND["tag"]) - 2) + 1

    @cached_property
    def record(self) -> Fields:
        """The bits of each field.

        A tap reads from `base + down + across`. A byte is padding, and reads as `fill`, unless `down` is from 0 to
        below `extent` and its own `across` from 0 to below `row_bytes`. `down_LOOP` and `across_LOOP` are added when
        that loop advances, and so include the rewinding of the loops inside it.
        """
        place = ["down", "down_rows", "down_groups", "down_tap_rows", "extent", "across", "row_bytes"]
        place += [f"across_{loop}" for loop in LOOPS[:-1]]
        return {
            **{f"last_{loop}": 16 for loop in LOOPS},
            **dict.fromkeys(place, self.place_bits),
            "base": self.address_bits,
            "weights": exact_log2(self.weight_bytes // self.lanes),
            "scales": exact_log2(self.channels // self.finishers),
            "table": exact_log2(TABLES),
            # One less than the clocks that the sums of a pass take to leave, and those of a pixel's last pass.
            **dict.fromkeys(["drain", "last_drain"], exact_log2(ROWS)),
            **dict.fromkeys(["fill", "zero", "low", "high"], 8),
            # With `uniform`, every channel has the same weights and scale. With `one_weight`, so has every tap.
            **dict.fromkeys(["lanewise", "uniform", "one_weight", "largest", "looks_up", "ends"], 1),
            "phase": 2,
            # The results, as runs of bytes.
            "out_origin": 2,
            **dict.fromkeys(["out", "out_row_step", "out_run_step"], OFFSET_BITS),
            **dict.fromkeys(["last_out_row", "last_out_run", "last_out_byte"], 16),
        }

    @property
    def record_words(self) -> int:
        return ceil_div(sum(self.record.values()), 8 * WORD)


def pack(fields: Fields, values: Fields) -> bytes:
    """Whole words, with the first field lowest."""
    number = 0
    for name, bits in reversed(list(fields.items())):
        number = number << bits | int(values[name]) % (1 << bits)
    return number.to_bytes(WORD * ceil_div(sum(fields.values()), 8 * WORD), "little")


def unpack(fields: Fields, content: bytes) -> dict[str, int]:
    number, values = int.from_bytes(content, "little"), {}
    for name, bits in fields.items():
        number, values[name] = divmod(number, 1 << bits)
    return values
