"""What the user chooses."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from tilewright.hls.kernel.pipeline import Multipliers


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    taps: Path | list[int] | list[float] | list[list[int]] | list[list[float]] | None = Field(
        None, description="Text, .coe or .npy file, or a list, of taps; a low-pass filter by default"
    )
    up: int = Field(1, ge=1, le=256, description="Interpolate by this factor")
    down: int = Field(1, ge=1, le=256, description="Decimate by this factor")
    lanes: int = Field(1, ge=1, le=16, description="Samples a clock on x")
    channels: int = Field(1, ge=1, le=4096, description="Interleaved signals, each with its own history")
    complex: bool = Field(False, description="Samples have a real and an imaginary part")
    complex_taps: bool = Field(False, description="Taps have two columns: real and imaginary")
    loadable: bool = Field(False, description="Taps are registers, which start with the given values")
    tap_bits: int = Field(
        16,
        ge=2,
        le=32,
        description="Bits of a loadable tap; taps that are not whole are scaled by 2**(tap_bits - 1)",
    )
    shift: int = Field(0, ge=0, le=60, description="Divide the outputs by 2**shift, rounding half up")
    out_bits: int | None = Field(
        None, ge=2, le=62, description="Saturate the outputs to so many bits; by default they never overflow"
    )
    ii: int = Field(
        1, ge=1, le=4096, description="Cycles for each beat of x; above 1, multipliers are shared"
    )
    multipliers: Multipliers = Field("auto", description="Where products are built")
