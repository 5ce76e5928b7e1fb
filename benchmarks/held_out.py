"""Routed clock rates on the ECP5, of examples that nothing in the compiler was tuned on.

Their figures say what a user's design will reach only while that holds. `benchmarks.calibrate` must never read them,
and one whose slowest paths lead to a change in the compiler must give way to another, and join `RETIRED`.
"""

from collections.abc import Iterator
from functools import partial

from benchmarks.figure import ROOT, Case, Figure, Summary, closing, noted
from tilewright import flow
from tilewright.flow.closing import TRIES, close_timing
from tilewright.synth import choose_device, route

KERNELS = ("float_fir", "float_biquad", "dsp/down_converter", "dsp/qpsk_receiver", "dsp/camera")
PROCEDURES = (
    "stages/deframer",
    "stages/running_maximum",
    "dsp/viterbi",
    "procedures/aes",
    "procedures/bfs",
)
CLOCKS = dict.fromkeys(KERNELS, 150) | dict.fromkeys(PROCEDURES, 100)
PARAMETERS = {"dsp/qpsk_receiver": {"ii": 2}}
"""Its loop is refused at this clock with `ii=1`."""
RETIRED = {"dsp/spectrum_analyser": 150, "procedures/align": 100}
FIRST, BEST = "% of its clock at first", "% of its clock at best"


def _closed(built: flow.Accelerator, *, row: str) -> Iterator[Figure]:
    best, closure = close_timing(built, device := choose_device("ecp5"), TRIES, None)
    first, reached = closure.tries[0].fmax_mhz, noted(route(best, device)).fmax_mhz
    yield Figure(row, first, "MHz")
    if closure.tries[1:]:
        yield Figure(row, reached, f"MHz with `--close`, in {len(closure.tries)} routes")
    yield Figure(row, 100 * first / closure.clock_mhz, FIRST, in_manual=False)
    yield Figure(row, 100 * reached / closure.clock_mhz, BEST, in_manual=False)


def _counts(values) -> Iterator[Figure]:
    row = "Of the ten, those that meet their clock"
    yield Figure(row, sum(share >= 100 for share in values(FIRST)), "at the first route")
    yield Figure(row, sum(share >= 100 for share in values(BEST)), "with `--close`", least=9)


def _cases(clocks: dict[str, int], note: str = "") -> Iterator[Case]:
    for name, clock in clocks.items():
        built = flow.build(ROOT / "examples" / f"{name}.py", PARAMETERS.get(name), target="ecp5", clock=clock)
        yield closing(built.stem, partial(_closed, row=f"`{built.stem}`{note}, asked for {clock} MHz"), built)


def cases() -> Iterator[Case | Summary]:
    yield from _cases(CLOCKS)
    yield Summary(_counts)
    yield from _cases(RETIRED, note=", which is not one of the ten")
