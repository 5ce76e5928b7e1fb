"""The programs in examples/procedures, on data that is made here."""

from collections.abc import Iterator

import numpy as np

from benchmarks.figure import ROOT, Case, Figure, Summary, area, case, cycles, error_of, routed, simulated
from tilewright import flow

FOLDER = ROOT / "examples/procedures"
FLOORS = {
    "aes": 672,
    "align": 16_664,
    "bfs": 4_618,
    "fft": 5_120,
    "forces": 4_096,
    "histogram": 16_384,
    "kmp": 32_413,
    "matmul": 262_144,
    "merge_sort": 22_528,
    "spmv": 3_735,
    "stencil": 8_197,
    "viterbi": 569_610,
}
"""The larger of each program's innermost iterations and its bus beats."""
OVER_FLOOR, OFF = "times its floor", "% from its predicted cycles"
SMALL = ("histogram", "kmp", "merge_sort")


def data(name: str) -> dict[str, np.ndarray]:
    """The inputs that full-range random data would not suit."""
    rng = np.random.default_rng(0)
    ends = np.sort(rng.integers(0, 4096, 257))
    ends[[0, -1]] = 0, 4096
    starts = np.concatenate([[0], np.cumsum(1 + rng.multinomial(1666 - 494, np.full(494, 1 / 494)))])
    made = {
        "align": {side: rng.choice(list(b"acgt"), 128) for side in "ab"},
        "bfs": {"spans": np.stack([ends[:-1], ends[1:]], axis=1), "targets": rng.integers(0, 256, 4096)},
        "forces": {"neighbours": (np.arange(256)[:, None] + rng.integers(1, 256, (256, 16))) % 256},
        "histogram": {"x": np.repeat(rng.integers(0, 256, 4096), 4)},
        "kmp": {"pattern": np.array(list(b"abca")), "text": rng.integers(97, 123, 32410)},
        "spmv": {"columns": rng.integers(0, 494, 1666), "starts": starts},
        "viterbi": {"seen": rng.integers(0, 64, 140)},
    }
    return made.get(name, {})


def _program(built: flow.Accelerator, *, name: str) -> Iterator[Figure]:
    result, row = simulated(built, data(name)), f"`{name}`"
    yield Figure(row, result.cycles, "cycles")
    yield Figure(row, result.cycles / FLOORS[name], OVER_FLOOR, 6)
    yield Figure(row, error_of(result), OFF, 3, in_manual=False)
    yield from area(built, row=row, **({"luts": 4000} if name in SMALL else {}))


def overall(values) -> Iterator[Figure]:
    yield Figure("Their geometric mean", np.exp(np.mean(np.log(values(OVER_FLOOR)))), "times the floor", 2)
    yield Figure("The worst prediction of their cycles", max(values(OFF)), "% off")


def cases() -> Iterator[Case | Summary]:
    for name in FLOORS:
        yield case(name, _program, flow.build(FOLDER / f"{name}.py"), name=name)
    yield Summary(overall)
    unrolled = flow.build(FOLDER / "matmul.py", {"unroll_k": 4})
    yield case("unrolled", cycles, unrolled, row="`matmul`, with `unroll_k=4`", most=85_000)
    for name in SMALL:
        built, row = (
            flow.build(FOLDER / f"{name}.py", target="ecp5", clock=100),
            f"`{name}` on the ECP5, asked for 100 MHz",
        )
        yield case(f"{name} routed", routed, built, row=row, least=100)
