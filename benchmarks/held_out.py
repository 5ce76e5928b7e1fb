"""Routed clock rates on the ECP5, of examples that nothing in the compiler was tuned on.

Their figures say what a user's design will reach only while that holds. `benchmarks.calibrate` must never read them,
and one whose slowest paths lead to a change in the compiler must give way to another.
"""

from collections.abc import Iterator

from benchmarks.figure import ROOT, Case, Figure, Summary, case, noted
from tilewright import flow
from tilewright.flow.closing import TRIES, close_timing
from tilewright.synth import choose_device, route

KERNELS = ("float_fir", "float_biquad", "dsp/down_converter", "dsp/spectrum_analyser", "dsp/camera")
PROCEDURES = (
    "stages/deframer",
    "stages/running_maximum",
    "dsp/viterbi",
    "procedures/align",
    "procedures/bfs",
)
CLOCKS = dict.fromkeys(KERNELS, 150) | dict.fromkeys(PROCEDURES, 100)
FIRST, BEST = "% of its clock at first", "% of its clock at best"


def _closed(built: flow.Accelerator) -> Iterator[Figure]:
    best, closure = close_timing(built, device := choose_device("ecp5"), TRIES, None)
    first, reached = closure.tries[0].fmax_mhz, noted(route(best, device)).fmax_mhz
    row = f"`{built.stem}`, asked for {closure.clock_mhz:g} MHz"
    yield Figure(row, first, "MHz")
    if closure.tries[1:]:
        yield Figure(row, reached, f"MHz with `--close`, in {len(closure.tries)} routes")
    yield Figure(row, 100 * first / closure.clock_mhz, FIRST, in_manual=False)
    yield Figure(row, 100 * reached / closure.clock_mhz, BEST, in_manual=False)


def _counts(values) -> Iterator[Figure]:
    row = "Of the ten, those that meet their clock"
    yield Figure(row, sum(share >= 100 for share in values(FIRST)), "at the first route")
    yield Figure(row, sum(share >= 100 for share in values(BEST)), "with `--close`", least=9)


def cases() -> Iterator[Case | Summary]:
    for name, clock in CLOCKS.items():
        built = flow.build(ROOT / "examples" / f"{name}.py", target="ecp5", clock=clock)
        yield case(built.stem, _closed, built)
    yield Summary(_counts)
