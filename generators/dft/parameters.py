"""What the user chooses."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from tilewright.hls.kernel.pipeline import Multipliers

MAX_POINTS = 128
MAX_SSR = 256


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    n: int = Field(16, ge=2, le=MAX_POINTS, description="Points of a transform")
    ssr: int | None = Field(
        None,
        ge=1,
        le=MAX_SSR,
        description="Samples a clock: a factor or a multiple of n; by default the largest up to 8",
    )
    arch: Literal["auto", "folded", "mac_array"] = Field(
        "auto", description="Architecture; auto takes the one with the smaller estimated area"
    )
    inverse: bool = Field(False, description="Flip the sign of the exponent")
    shift: int = Field(0, ge=0, le=23, description="Divide the outputs by 2**shift")
    out_bits: int = Field(16, ge=2, le=32, description="Bits of each part of an output")
    multipliers: Multipliers = Field("auto", description="Where products are built")

    @model_validator(mode="after")
    def _legal_rate(self) -> Self:
        legal = [ssr for ssr in range(1, MAX_SSR + 1) if self.n % ssr == 0 or ssr % self.n == 0]
        if self.ssr is None:
            object.__setattr__(self, "ssr", max(ssr for ssr in legal if ssr <= 8))
        elif self.ssr not in legal:
            wanted = self.ssr
            nearest = min(legal, key=lambda ssr: abs(ssr - wanted))
            raise ValueError(
                f"ssr must divide n = {self.n} or be a multiple of it, such as {nearest}, not {wanted}"
            )
        return self
