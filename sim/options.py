"""How a simulation is run. Only `simulator`, `waves` and `timeline` affect what is built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tilewright.errors import InputError
from tilewright.errors.limits import MAX_CYCLES
from tilewright.hls.interface.design import Job

SIMULATORS = ("verilator", "icarus")
MOST_STALL = 0.99
MOST_LATENCY = 100_000


@dataclass(frozen=True)
class BusError:
    """An error response to the `index`th read beat or write burst of each job, counted from 0."""

    channel: Literal["read", "write"]
    index: int = 0
    response: Literal["SLVERR", "DECERR"] = "SLVERR"


@dataclass(frozen=True)
class Illegal:
    """A job with some registers overwritten by `raw` values, which the hardware must turn down.

    It passes if the error status is set and nothing is written. Its streams carry no beats.
    """

    job: Job
    raw: Mapping[str, int]


@dataclass(frozen=True)
class Aborted:
    """A job that one cycle of reset cuts off, `after` so many cycles. The bus models are reset with it.

    It passes if no rule was broken, and every stream beat was right, until then. In a run that has one, every
    register must also read as its default after each reset.
    """

    job: Job
    after: int


@dataclass(frozen=True)
class Misframed:
    """A stream job in which `tlast` is early or missing.

    Each port in `last` has `tlast` on just those beats, counted from 0: an input is sent so, and an output must
    come so. Each input in `beats` stops after that many.
    """

    job: Job
    last: Mapping[str, Sequence[int]]
    beats: Mapping[str, int] = field(default_factory=dict)


AnyJob = Job | Illegal | Aborted | Misframed


@dataclass(frozen=True, kw_only=True)
class Options:
    simulator: str = "verilator"
    seed: int = 0
    """Decides stalls, junk and Verilator's power-up state."""
    stall: float = 0.0
    """The chance that each bus channel pauses in a cycle."""
    sink_stall: float | None = None
    """The same for output streams alone, if it differs."""
    mem_latency: int = 20
    """Cycles from a read address to its first beat. AXI allows no fewer than 1, so 0 acts as 1."""
    lazy_ready: bool = False
    """Address channels and sinks wait for valid before they raise ready, and AW waits for W as well."""
    write_ahead: bool = False
    """Write each job's registers while the job before it runs, which must then be a single frame."""
    meddle: bool = False
    """In the first half of a memory job, keep starting it again and overwriting its registers with junk."""
    bus_error: BusError | None = None
    """With this, a job passes if it ends with the matching error status."""
    waves: Path | None = None
    """Where to write a VCD file."""
    max_cycles: int = MAX_CYCLES
    """How long a procedure may run."""
    timeline: bool = False
    """Measure what each process does, over the first job."""

    def __post_init__(self) -> None:
        if self.simulator not in SIMULATORS:
            raise InputError(f"The simulator must be {' or '.join(SIMULATORS)}, not {self.simulator!r}.")
        for chance in (self.stall, self.output_stall):
            if not 0 <= chance <= MOST_STALL:
                raise InputError(f"The stall chance must be from 0 to {MOST_STALL}, not {chance}.")
        if not 0 <= self.mem_latency <= MOST_LATENCY:
            raise InputError(f"The memory latency must be from 0 to {MOST_LATENCY}, not {self.mem_latency}.")
        if self.seed < 0:
            raise InputError(f"The seed must be 0 or more, not {self.seed}.")

    @property
    def output_stall(self) -> float:
        return self.stall if self.sink_stall is None else self.sink_stall
