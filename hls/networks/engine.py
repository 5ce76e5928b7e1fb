"""The engine's sizes, and the formats of what it reads. The compiler and the hardware agree through this file alone.

An image is a signature, a list of commands, and the data that they load. A command copies bytes between memory and
one of the engine's RAMs or queues. A record is one loop nest over data that is on chip. Commands run in order, and so
do records. A record starts when it has arrived, so its command comes after those for its data. A command waits until
few enough of the earlier records and stores are unfinished, so that it reads and overwrites nothing too early.
"""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from amaranth.utils import exact_log2

from tilewright.hdl.sizes import ceil_div
from tilewright.hls.targets import Target

VERSION = 2
"""Of the formats here. Raise it with any change to them."""
SHAPES = {
    32: (2, 4, 4),
    64: (2, 8, 4),
    128: (2, 8, 8),
    256: (2, 16, 8),
    512: (2, 16, 16),
    1024: (2, 32, 16),
    2048: (2, 32, 32),
    4096: (4, 64, 16),
}
"""By the array's MACs: its pixels, output channels and terms."""
WORD = 8
"""Bytes of commands, records, scales and tables that load in a clock."""
LONGEST = 1 << 16
"""The most bytes of a load or a store, and the most trips of a loop."""
OFFSET_BITS = 30
COMMAND_BYTES, COMMANDS_AT_ONCE, HEADER_COMMANDS = 16, 16, 3
MARK = 0xA7
MOST_RECORDS, MOST_STORES, MOST_MEMBERS = 32, 16, 32
"""Unfinished at once; and the inferences that one list of commands runs together."""
TABLE, TABLES, EXPONENTIAL_TABLES = 256, 4, 2
TABLE_WORD = 4
"""The entries of a table of bytes in one word of the image."""
TOP_EXPONENT = 10
"""From here up, every product but 0 saturates."""
DELAY_STEPS = 32
"""The most steps of one pixel in a record whose window slides."""
DIGITS, DIGIT_BITS = 3, 7
"""A wide engine can take each lanewise weight as so many digits, the lowest first."""
PIXEL_LOOPS = 3
PLACES = ("source", "down", "across", "target", "second")
"""What moves from pixel to pixel."""
TAP_LOOPS = ("groups", "tap_rows", "tap_columns", "chunks")
IMAGE, SCRATCH, FIRST_DATA = range(3)
"""What an offset into memory counts from. The network's inputs and then its outputs follow."""

Fields = Mapping[str, int]


class CommandKind(IntEnum):
    """Up to `EXPONENTIALS`, a load into that queue or RAM."""

    COMMANDS, RECORD, ACTIVATIONS, WEIGHTS, BIASES, MULTIPLIERS, SHIFTS, TABLES, EXPONENTIALS = range(9)
    STORE = 9
    REPEAT = 10
    """The next command runs `last_byte` more times, each `offset` further on in memory, and next to the last
    on chip."""
    END = 11
    """Of `member + 1` inferences. While the job has more, the engine begins again."""


class When(IntEnum):
    """A command runs always; in a job's first inference; if more than `least` inferences are left, or no more;
    or if the state starts afresh, or does not."""

    ALWAYS, FIRST, MANY, FEW, AFRESH, CARRIED = range(6)

    def holds(self, least: int, left: int, *, first: bool, resume: bool) -> bool:
        afresh = first and not resume
        return (True, first, left > least, left <= least, afresh, not afresh)[self]


class VectorOperation(IntEnum):
    """What the vector unit makes of each result and its second operand. `SQUARE` is that of what `ADD` adds up."""

    NONE, SOFTMAX, ADD, SQUARE, MULTIPLY, MAXIMUM, MINIMUM = range(7)
    WIDE = 7
    """The wide lane takes the sums in its place."""


class WideOperation(IntEnum):
    """The wide lane scales a sum, or what it makes of two 16-bit values. A curve is of their sum, once that is
    scaled."""

    SCALE, ADD, MULTIPLY, SIGMOID, TANH = range(5)


COMMAND: Fields = {
    "mark": 8,
    "kind": 4,
    "when": 3,
    "least": exact_log2(MOST_MEMBERS),
    # In memory: from `base`, past so many inferences, and then `offset` bytes.
    "base": 5,
    "member": exact_log2(MOST_MEMBERS),
    "offset": OFFSET_BITS,
    "address": 24,  # On chip, in the bytes that are loaded.
    "last_byte": 16,
    # How many may still be unfinished.
    "records": 6,
    "stores": 5,
    "zero": 8,  # It is taken off each weight.
}


@dataclass(frozen=True)
class Engine:
    """What an image is made for. Every size is a power of two."""

    macs: int
    activation_bytes: int
    weight_bytes: int
    inputs: int = 1
    outputs: int = 1
    state: bool = False
    """Whether a job can go on from the last one's state."""
    wide: bool = False
    """Whether it has the wide lane, and takes weights in digits."""

    @property
    def pixels(self) -> int:
        """That each weight serves in a clock."""
        return SHAPES[self.macs][0]

    @property
    def channels(self) -> int:
        """Of the output, in a pass of dot products."""
        return SHAPES[self.macs][1]

    @property
    def terms(self) -> int:
        """Of each dot product, in a clock."""
        return SHAPES[self.macs][2]

    @property
    def chunk(self) -> int:
        """The bytes that one read gives a dot product. The pixels take turns to read."""
        return self.pixels * self.terms

    @property
    def lanes(self) -> int:
        """The accumulators, the banks of the activations' RAM, and the channels of a lanewise pass."""
        return self.pixels * self.channels

    @property
    def window(self) -> int:
        """The rows of a kernel that a lane can multiply in a clock: the one read, and those that it kept."""
        return min(3, self.terms // self.pixels)

    @property
    def weight_word(self) -> int:
        return self.channels * self.terms

    @property
    def scale_word(self) -> int:
        """Biases and scales lie in blocks of so many channels."""
        return max(self.channels, WORD)

    @property
    def scale_channels(self) -> int:
        """Whose biases and scales fit on chip."""
        return 256 * self.channels

    @property
    def address_bits(self) -> int:
        return int(exact_log2(self.activation_bytes))

    @property
    def place_bits(self) -> int:
        """Of the signed offsets of a tap's row, and of its byte in that row."""
        return self.address_bits + 3

    @property
    def signature(self) -> bytes:
        """The start of an image. No engine of any version runs an image that starts otherwise than its own."""
        sizes = map(exact_log2, (self.macs, self.activation_bytes, self.weight_bytes))
        return struct.pack(
            "<4s8B4x", b"\xff\xffTW", VERSION, *sizes, self.inputs, self.outputs, self.state, self.wide
        )

    def bits_of(self, place: str) -> int:
        return self.place_bits if place in ("down", "across") else self.address_bits

    def _moving(self, place: str) -> Fields:
        return dict.fromkeys([place, *(f"{place}{n}" for n in range(PIXEL_LOOPS))], self.bits_of(place))

    @cached_property
    def array_fields(self) -> Fields:
        """The bits of each field of a record that leaves the vector unit out.

        A tap reads from `source + down + across`. A byte is padding, and counts as `source_zero`, unless `down` is
        from 0 to below `extent` and its own `across` from 0 to below `row_bytes`. `PLACE0` to `PLACE2` are added when
        that loop over pixels advances, and so include the rewinding of the loops inside it. So does `tap_across`.
        """
        counts = [*(f"last{n}" for n in range(PIXEL_LOOPS)), *(f"last_{loop}" for loop in TAP_LOOPS)]
        return {
            "operation": 3,
            **dict.fromkeys(counts, 16),
            **{name: bits for place in PLACES[:-1] for name, bits in self._moving(place).items()},
            **dict.fromkeys(["tap_down", "tap_across", "extent", "row_bytes"], self.place_bits),
            "last_lane": exact_log2(self.lanes),  # Of the last group.
            "weights": exact_log2(self.weight_bytes // self.weight_word),
            **dict.fromkeys(["biases", "scales"], exact_log2(self.scale_channels)),
            "table": exact_log2(TABLES),
            # So many pixels at the start of the innermost loop only fill the lanes' windows.
            "warm": 2,
            **dict.fromkeys(["source_zero", "zero", "low", "high"], 8),
            # With `holds`, every group of a pixel takes the same one chunk, so only the first reads it.
            **dict.fromkeys(["lanewise", "largest", "holds", "looks_up"], 1),
            **dict.fromkeys(["one_weight", "one_bias", "one_scale"], 1),
        }

    @cached_property
    def record(self) -> Fields:
        """All the fields. `fine` is the operand of the finer steps, which an addition scales to the other's."""
        return {
            **self.array_fields,
            **self._moving("second"),
            **dict.fromkeys(["first_zero", "second_zero", "y_zero", "y_low", "y_high"], 8),
            **{"fine_multiplier": 31, "fine_drop": 5, "y_multiplier": 31, "y_shift": 7},
            # With `splat`, one byte is the second operand of all of a pixel's channels.
            **dict.fromkeys(["splat", "second_is_fine", "negates_fine", "negates_coarse"], 1),
            "exponentials": exact_log2(EXPONENTIAL_TABLES),
            # The wide lane gives 2 bytes, or if it `narrows`, 1.
            **(
                {"wide_operation": 3, "wide_low": 16, "wide_high": 16, "has_second": 1, "narrows": 1}
                if self.wide
                else {}
            ),
        }


@dataclass(frozen=True)
class Rates:
    """What an engine does in a clock besides its products. Any image of that engine runs at any rates."""

    finishers: int
    """Sums that are scaled to bytes."""
    vector_lanes: int
    bus_bytes: int

    @classmethod
    def of(cls, macs: int, target: Target, bus: int) -> "Rates":
        """Where a DSP block holds one product, fewer are left for the requantisers."""
        scarce = 1 if target.packed_spacing else 2
        finishers = SHAPES[macs][1] // (2 if macs < 128 else 1)
        lanes = finishers // (2 if finishers <= 8 else 4)
        return cls(max(finishers // scarce, 2), max(lanes // scarce**2, 1), bus // 8)


def words_of(fields: Fields) -> int:
    return ceil_div(sum(fields.values()), 8 * WORD)


def pack(fields: Fields, values: Fields) -> bytes:
    """Whole words, with the first field lowest."""
    number = 0
    for name, bits in reversed(list(fields.items())):
        number = number << bits | int(values[name]) % (1 << bits)
    return number.to_bytes(WORD * words_of(fields), "little")


def unpack(fields: Fields, content: bytes) -> dict[str, int]:
    number, values = int.from_bytes(content, "little"), {}
    for name, bits in fields.items():
        number, values[name] = divmod(number, 1 << bits)
    return values
