"""What a simulation found."""

from dataclasses import asdict, dataclass, field

import numpy as np

from tilewright.formats.documents import Json
from tilewright.hls.interface.design import Arrays, Clip
from tilewright.hls.values.types import Words
from tilewright.sim.records import CHUNK_BYTES
from tilewright.sim.timeline import Timeline
from tilewright.soc import StatusBits

_EXAMPLES = 8


@dataclass(frozen=True)
class Mismatch:
    output: str
    index: tuple[int, ...]
    expected: float
    actual: float

    def __str__(self) -> str:
        return f"{self.output}{list(self.index)}: expected {self.expected}, actual {self.actual}"


@dataclass(frozen=True)
class Nearness:
    """How near one output is to what it was checked against."""

    bit_exact: bool
    error: float | None = 0.0
    """The largest difference, over the output's largest magnitude. None if an output that must be equal is not."""
    tolerance: float = 0.0


def _differ(wanted: Words, seen: Words) -> Words:
    """Floats must have the same bits, except that any NaN stands for any other."""
    if seen.dtype.kind != "f":
        return wanted != seen
    return ((wanted != seen) | (np.signbit(wanted) != np.signbit(seen))) & ~(
        np.isnan(wanted) & np.isnan(seen)
    )


def compare(
    name: str, expected: Words, actual: Words, words: int | None = None
) -> tuple[int, list[Mismatch]]:
    """How many of the first `words` differ, and the first few that do."""
    wanted, seen = (array.reshape(-1)[:words] for array in np.broadcast_arrays(expected, actual))
    count, examples = 0, list[Mismatch]()
    for start in range(0, len(wanted), CHUNK_BYTES):
        wrong = start + np.flatnonzero(_differ(wanted[start:][:CHUNK_BYTES], seen[start:][:CHUNK_BYTES]))
        count += len(wrong)
        for place in wrong[: _EXAMPLES - len(examples)]:
            index = tuple(map(int, np.unravel_index(place, expected.shape)))
            examples.append(
                Mismatch(
                    name,
                    index,
                    *map(float if actual.dtype.kind == "f" else int, (wanted[place], seen[place])),
                )
            )
    return count, examples


@dataclass(kw_only=True)
class Result:
    """One job's verdict and figures."""

    checked_against: str
    """`reference`, where the design has one, else `model`."""
    data: dict[str, str] = field(default_factory=dict)
    """Where the values of each input came from."""
    predicted_cycles: int
    cycles: int | None = None
    """None if the job did not end."""
    mismatches: int = 0
    examples: list[Mismatch] = field(default_factory=list)
    exactness: dict[str, Nearness] = field(default_factory=dict)
    """For each output that was compared."""
    printed: str = ""
    """What the function printed."""
    faults: list[str] = field(default_factory=list)
    """Broken bus rules, stuck streams, wrong framing, and a model that disagrees with the reference."""
    outputs: Arrays = field(default_factory=dict, repr=False)
    """What the Verilog produced. Empty if the job did not end."""
    macs: int | None = None
    work: int | None = None
    bytes_read: int | None = None
    bytes_written: int | None = None
    status: StatusBits = StatusBits(0)  # noqa: RUF009
    counters: dict[str, int] = field(default_factory=dict)
    loops: list[Json] = field(default_factory=list)
    """See `Design.loops`."""
    layers: list[Json] = field(default_factory=list)
    """See `Design.layers`."""
    best: dict[str, list[list[Json]]] = field(default_factory=dict)
    """Of a classifier, by output and then by inference: the `class` and real `value` of the five highest scores."""
    clips: tuple[Clip, ...] = ()
    warnings: tuple[str, ...] = ()
    tools: dict[str, str] = field(default_factory=dict)
    timeline: Timeline | None = field(default=None, repr=False)

    @property
    def passed(self) -> bool:
        return self.cycles is not None and not self.mismatches and not self.faults

    @property
    def problems(self) -> list[str]:
        """Why it failed, a line each."""
        return [*self.faults, *map(str, self.examples)]

    @property
    def utilization(self) -> float | None:
        return self.work / (self.macs * self.cycles) if self.work and self.macs and self.cycles else None

    def to_json(self) -> dict[str, object]:
        figures = {"macs": self.macs, "utilization": self.utilization}
        figures |= {"bytes_read": self.bytes_read, "bytes_written": self.bytes_written}
        return {
            "passed": self.passed,
            "mismatches": self.mismatches,
            "cycles": self.cycles,
            "predicted_cycles": self.predicted_cycles,
            **{key: value for key, value in figures.items() if value is not None},
            "checked_against": self.checked_against,
            "exactness": {name: asdict(each) for name, each in self.exactness.items()},
            **({"printed": self.printed} if self.printed else {}),
            "data": self.data,
            "first_mismatches": [asdict(example) for example in self.examples],
            "faults": self.faults,
            "status": int(self.status),
            "counters": self.counters,
            **({"loops": self.loops} if self.loops else {}),
            **({"layers": self.layers} if self.layers else {}),
            **({"best": self.best} if self.best else {}),
            "clips": [asdict(clip) for clip in self.clips],
            "warnings": list(self.warnings),
            "tools": self.tools,
        }


@dataclass(kw_only=True)
class BoardResult(Result):
    """`cycles` is the design's own count. A stream design has none, since the serial line sets its pace."""

    board: str
    port: str | None
    """None in simulation."""

    @property
    def passed(self) -> bool:
        return bool(self.outputs) and not self.mismatches and not self.faults

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {"board": self.board, "port": self.port}
