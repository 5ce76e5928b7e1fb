"""What the user chooses."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from tilewright.generators.farrow import taps as tables
from tilewright.hls.kernel.pipeline import Multipliers


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    lanes: int = Field(1, ge=1, le=16, description="Samples a clock")
    channels: int = Field(1, ge=1, le=4096, description="Interleaved signals, each with its own history")
    guard_bits: int = Field(2, ge=0, le=8, description="Extra integer bits between the stages")
    taps: Path | list[list[int]] | list[list[float]] | None = Field(
        None, description="Text file or table of taps, a row for each power of the delay; cubic by default"
    )
    length: int | None = Field(
        None, ge=2, le=tables.MAX_LENGTH, description="Design taps: this many a branch"
    )
    order: int | None = Field(None, ge=1, le=tables.MAX_ORDER, description="Design taps: of this order")
    bandwidth: float | None = Field(
        None, gt=0, lt=0.5, description="Design taps: for this band edge over the sample rate"
    )
    multipliers: Multipliers = Field("auto", description="Where products are built")

    @model_validator(mode="after")
    def _one_source_of_taps(self) -> Self:
        if self.taps is not None and (wanted := self._design()):
            raise ValueError(f"taps gives the table and {next(iter(wanted))} designs one; leave one out")
        if isinstance(self.taps, list) and len({len(row) for row in self.taps}) > 1:
            raise ValueError("the rows of taps must all have the same length")
        return self

    def _design(self) -> dict[str, Any]:
        return self.model_dump(include={"length", "order", "bandwidth"}, exclude_none=True)

    def table(self) -> tables.Taps:
        """The taps, as words."""
        if isinstance(self.taps, Path):
            return tables.read_taps(self.taps)
        if self.taps is not None:
            return tables.checked_taps(np.array(self.taps), "taps")
        wanted = self._design()
        return tables.design_taps(**wanted) if wanted else tables.DEFAULT_TAPS
