"""What the user chooses."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from tilewright.hls.kernel.pipeline import Multipliers


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    n: int = Field(1024, ge=8, le=65536, description="Points of a transform: a power of two")
    min_n: int | None = Field(
        None, ge=8, le=32768, description="Makes the size the register log2_n, from so many points up to n"
    )
    reversible: bool = Field(False, description="Makes the direction the register inverse")
    ssr: Literal[1, 2, 4, 8] = Field(1, description="Samples a clock")
    inverse: bool = Field(False, description="Flip the sign of the exponent")
    shift: int = Field(0, ge=0, le=23, description="Divide the outputs by 2**shift")
    out_bits: int = Field(16, ge=2, le=40, description="Bits of each part of an output")
    order: Literal["natural", "bit_reversed"] = Field("natural", description="Order of the bins")
    guard_bits: int = Field(
        1, ge=0, le=8, description="Fraction bits inside, beyond those that the output needs"
    )
    scaling: list[Annotated[int, Field(ge=0, le=8)]] | None = Field(
        None,
        description="In place of shift: a right shift for each two stages, with words of out_bits throughout",
    )
    multipliers: Multipliers = Field("auto", description="Where products are built")

    @model_validator(mode="after")
    def _legal(self) -> Self:
        if self.n.bit_count() != 1:
            raise ValueError(
                f"n must be a power of two, such as {1 << self.n.bit_length() - 1}, not {self.n}; dft takes any size"
            )
        if self.min_n and (self.min_n.bit_count() != 1 or self.min_n >= self.n or self.ssr > 1):
            raise ValueError(f"min_n must be a power of two below n, such as {self.n // 2}, and needs ssr=1")
        stages = self.n.bit_length() - 1
        if self.scaling is not None and len(self.scaling) != (stages + 1) // 2:
            example = str([2] * (stages // 2) + [1] * (stages % 2)).replace(" ", "")
            raise ValueError(f"scaling needs a shift for each two stages, such as {example} for n = {self.n}")
        if self.scaling is not None and self.shift not in (0, sum(self.scaling)):
            raise ValueError(
                f"scaling shifts by {sum(self.scaling)} in all, and shift is {self.shift}; leave shift out"
            )
        return self

    @property
    def total_shift(self) -> int:
        return sum(self.scaling) if self.scaling else self.shift
