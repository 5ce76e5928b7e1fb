"""What timing closure chose for a design, as a file from which it is scheduled and routed in the same way again."""

import hashlib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from tilewright.errors import InputError
from tilewright.formats.files import read_text
from tilewright.formats.notes import note


class Try(BaseModel, frozen=True):
    seed: int
    margins_ns: dict[str, float]
    in_logic: list[str] = []
    fmax_mhz: float


class Closure(BaseModel, frozen=True):
    """The best try of `--close`, and a summary of each."""

    format: Literal[1] = 1
    target: str
    clock_mhz: float
    device: str
    seed: int = Field(ge=1, lt=1 << 31)
    margins_ns: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]]
    """For each node, how much shorter than the clock's period its stages are scheduled."""
    in_logic: list[str] = []
    """The kernels whose products were moved from DSP blocks to logic."""
    verilog_sha256: str
    tries: list[Try] = []

    @property
    def text(self) -> str:
        return self.model_dump_json(indent=2) + "\n"

    def check_platform(self, target: str, clock_mhz: float) -> None:
        if (target, clock_mhz) != (self.target, self.clock_mhz):
            raise InputError(
                f"This closure is for {self.target} at {self.clock_mhz:g} MHz, not {target} at {clock_mhz:g}. "
                f"Add --target {self.target} --clock {self.clock_mhz:g}."
            )

    def compare_verilog(self, verilog: str) -> None:
        """Warns if the routed result is for other Verilog. A closure cannot change results, so it still applies."""
        if fingerprint(verilog) != self.verilog_sha256:
            nodes = f", and its margins to the nodes named {', '.join(self.margins_ns)}" * bool(
                self.margins_ns
            )
            note(
                "This is not the Verilog that the closure was routed with: the design, its name, its parameters or "
                f"Tilewright has changed. The closure's seed was applied{nodes}. Timing must be checked again: "
                "run synth with --pnr, or with --close for a new closure."
            )


def fingerprint(verilog: str) -> str:
    return hashlib.sha256(verilog.encode()).hexdigest()


def read_closure(source: Closure | str | Path) -> Closure:
    if isinstance(source, Closure):
        return source
    try:
        return Closure.model_validate_json(read_text(Path(source)))
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise InputError(
            f"{source} is no closure ({cause}). Give a NAME.closure.json from --close."
        ) from None
