"""What a group of benchmarks is made of, and the measurements that several share.

A group is a module whose `cases()` gives each `Case`. Building a case runs no outside program; measuring it may.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tilewright import flow
from tilewright.synth import choose_device, route

ROOT = Path(__file__).parent.parent
TOOLS: dict[str, str] = {}
"""The versions of the programs that the case at hand has run."""
_AREA = {"luts": "LUTs", "ffs": "FFs", "dsps": "DSPs", "brams": "block RAMs"}


@dataclass(frozen=True)
class Figure:
    """One number. In a table, the figures that have the same `row` stand side by side, each before its `unit`."""

    row: str
    value: float
    unit: str = ""
    most: float | None = None
    least: float | None = None
    """The project's own target. Only `make bench` prints it."""
    in_manual: bool = True

    @property
    def met(self) -> bool:
        return (self.most is None or self.value <= self.most) and (
            self.least is None or self.value >= self.least
        )

    @property
    def number(self) -> str:
        return shown(self.value)

    def __str__(self) -> str:
        return f"{self.number}{'' if self.unit[:1] in '%' else ' '}{self.unit}"


def shown(number: float) -> str:
    return f"{round(number, 2):,}".removesuffix(".0")


@dataclass(frozen=True)
class Case:
    """Figures that hold as long as the Verilog of `designs` is the same. Each is a built design, or Verilog text."""

    name: str
    designs: Sequence[object]
    measure: Callable[[], Iterable[Figure]] | None
    """None if it needs files that are not here. What is stored then stands."""
    outside: Sequence[object] | None = ()
    """Further designs, which come of such files. None if those are not here."""
    files: Sequence[Path] = ()
    """Files of the project that `measure` writes."""


@dataclass(frozen=True)
class Summary:
    """Figures that follow from the group's others. `work_out` is given a function that lists those of one unit."""

    work_out: Callable[[Callable[[str], list[float]]], Iterable[Figure]]


def case(name: str, measure: Callable[..., Iterable[Figure]], /, *designs: object, **options: object) -> Case:
    """`measure` is called with `designs` and `options`."""
    return Case(name, designs, lambda: measure(*designs, **options))


def closing(name: str, measure: Callable[..., Iterable[Figure]], design: flow.Accelerator) -> Case:
    """A case that closes timing, and so also depends on what margins make of the design."""
    margins = {node["name"]: 1.0 for node in design.design.diagram()["nodes"]}
    return Case(name, [design, design.rebuild(margins)], lambda: measure(design))


def noted(result):
    TOOLS.update(result.tools)
    return result


def simulated(
    design: object, inputs: dict | None = None, settings: dict | None = None, **options: object
) -> flow.Result:
    """A figure counts only if the run that gave it was exact."""
    result = noted(flow.sim(design, inputs, settings, **options))
    if not result.passed:
        raise SystemExit(f"The simulation failed: {result.problems[0]}")
    return result


def cycles(
    design: object, *, row: str, inputs: dict | None = None, most: int | None = None
) -> Iterator[Figure]:
    yield Figure(row, simulated(design, inputs).cycles, "cycles", most)


def area(design: object, *, row: str, **most: int) -> Iterator[Figure]:
    yield from cells(row, noted(flow.synth(design)), **most)


def cells(row: str, found: flow.Synthesis, **most: int) -> Iterator[Figure]:
    for key, unit in _AREA.items():
        if (count := getattr(found, key)) or key in most:
            yield Figure(row, count, unit, most.get(key))


def routed(
    design: flow.Accelerator, *, row: str, least: float | None = None, rate: float | None = None
) -> Iterator[Figure]:
    """The first route on the ECP5 85k. With `rate`, which is its target or 0, also the throughput."""
    fmax = noted(route(design, choose_device("ecp5"))).fmax_mhz
    yield Figure(row, fmax, "MHz", least=least)
    if rate is not None and (own := design.design.rate()):
        yield Figure(row, fmax * own.per_cycle, own.unit, least=rate or None)


def command_seconds(*arguments: object, runs: int = 1, status: int = 0) -> float:
    """The wall time of a whole `tilewright` command, start-up included: the best of `runs`."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        command = [Path(sys.executable).with_name("tilewright"), *map(str, arguments)]
        ended = subprocess.run(command, check=False, capture_output=True, text=True)
        times.append(time.perf_counter() - start)
        if ended.returncode != status:
            raise SystemExit(f"{command[1:]} ended with status {ended.returncode}.\n{ended.stderr}")
    return min(times)


def tokens_a_cycle(design: flow.Accelerator) -> float:
    """A stream design's sustained rate: the tokens added between two runs, over the cycles added."""
    inputs = design.design.job({}, {}).inputs
    taken = [simulated(design, {name: array[:n] for name, array in inputs.items()}).cycles for n in (64, 256)]
    return (256 - 64) / (taken[1] - taken[0])


def error_of(result: flow.Result) -> float:
    """Of the predicted cycles, in percent."""
    return 100 * abs(result.predicted_cycles / result.cycles - 1)
