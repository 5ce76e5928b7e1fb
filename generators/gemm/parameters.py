"""What the user chooses, and the array and tile shapes that follow."""

import math
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from tilewright.hdl.memory_port import LINE_BYTES
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.backends.tiled.sizes import panel_width, word_lanes
from tilewright.hls.values.types import BFloat16, Float16, Float32, Signed, Type

BUS_WIDTHS = (32, 64, 128, 256, 512)


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    dtype: Literal["int8", "int16", "int32", "float16", "bfloat16", "float32"] = Field(
        "int32", description="Type of A and B; C is int32, or for floats float32"
    )
    macs: int = Field(16, ge=1, le=1024, description="Multiply-accumulate units")
    tile: int = Field(64, ge=1, le=1024, description="Edge of a tile, rounded up to fit the MAC array")
    bus: int = Field(64, ge=32, le=512, description="Bits of memory data bus: 32, 64, 128, 256 or 512")
    max_size: int = Field(65535, ge=1, le=(1 << 24) - 1, description="Largest M, N and K at run time")
    naive: bool = Field(False, description="The baseline: one MAC, and load, compute and store in turn")

    @field_validator("bus")
    @classmethod
    def _whole_bus(cls, bus: int) -> int:
        if bus not in BUS_WIDTHS:
            raise ValueError("must be 32, 64, 128, 256 or 512")
        return bus

    @model_validator(mode="after")
    def _naive_has_one_mac(self) -> Self:
        if self.naive and self.macs != 1:
            if "macs" in self.model_fields_set:
                raise ValueError(f"the naive accelerator has one MAC, not {self.macs}; leave macs out")
            object.__setattr__(self, "macs", 1)
        return self

    @property
    def element(self) -> Type:
        floats = {"float16": Float16, "bfloat16": BFloat16, "float32": Float32}
        return floats.get(self.dtype) or Signed(int(self.dtype.removeprefix("int")))

    @property
    def element_bits(self) -> int:
        return self.element.width


@dataclass(frozen=True)
class Plan:
    """Sizes in elements. The MAC array is `columns` dot products, each of `depth` terms."""

    columns: int
    depth: int
    tile_m: int
    tile_n: int
    tile_k: int
    panel: int
    """Columns of B, and of C, in one PLM slot."""
    a_lanes: int
    b_lanes: int
    c_lanes: int


def plan(p: Parameters) -> Plan:
    word, c_word = p.bus // p.element_bits, p.bus // 32

    def cost(columns: int) -> tuple[int, int, int]:
        # Prefer an array that fills the tile, then one that B enters at the bus's rate in either layout, and
        # then one with few accumulators.
        depth = p.macs // columns
        padded = _round_up(p.tile, columns) * _round_up(p.tile, depth)
        return padded, -math.gcd(word, columns, depth), columns

    columns = min((n for n in range(1, p.macs + 1) if p.macs % n == 0), key=cost)
    depth = p.macs // columns
    a_lanes = word_lanes(word, depth, _round_up(p.tile, depth))
    c_lanes = word_lanes(c_word, columns, _round_up(p.tile, columns))

    # A panel must keep the array busy for twice as long as a row of A takes to load.
    unit = max(columns, c_lanes)
    tile_n = _round_up(p.tile, unit)
    least = tile_n if p.naive else 2 * p.macs // a_lanes
    panel = panel_width(tile_n, unit, least=least, bus=p.bus, bits=p.element_bits)
    # A tile that is shallow along K also lets computing start early. Its rows must fill two bursts, and its last
    # pass must take twice as long as C takes to store.
    deep = p.tile if p.naive else max(2 * LINE_BYTES * 8 // p.element_bits, 2 * p.macs // c_lanes, 4 * word)
    tile_k = _round_up(p.tile // max(p.tile // deep, 1), max(depth, a_lanes))
    return Plan(
        columns, depth, p.tile, tile_n, tile_k, panel, a_lanes, math.gcd(word, columns, depth), c_lanes
    )


def _round_up(size: int, unit: int) -> int:
    return ceil_div(size, unit) * unit
