"""The Farrow filter, and its routed rate with eight lanes."""

from collections.abc import Iterator

from benchmarks.figure import Case, Figure, area, case, closing, noted, tokens_a_cycle
from tilewright import flow
from tilewright.flow.closing import TRIES, close_timing
from tilewright.generators.farrow.parameters import Parameters
from tilewright.hls import Platform, Signed, delay, dot, kernel
from tilewright.hls.kernel import compile_kernel
from tilewright.synth import choose_device, route


@kernel
def farrow_branches(x: object) -> object:
    return [dot(row, [delay(x, k) for k in range(len(row))]) for row in Parameters().table()]


def _lanes(one: flow.Accelerator, eight: flow.Accelerator) -> Iterator[Figure]:
    yield Figure("1 lane", tokens_a_cycle(one), "sample a cycle", least=1)
    yield from area(one, row="1 lane", luts=3_000, dsps=6)
    real = farrow_branches.trace({"x": Signed(16, 14)})
    operators = compile_kernel(real, Platform("ecp5", 100), multipliers="logic").report()["operators"]
    yield Figure("Its four branches, for each part", operators["add"], "adders", 42)
    yield Figure("8 lanes", tokens_a_cycle(eight), "samples a cycle", least=8)


def _closed(design: flow.Accelerator) -> Iterator[Figure]:
    best, closure = close_timing(design, device := choose_device("ecp5"), TRIES, None)
    routing = noted(route(best, device))
    row = "`-p lanes=8 -p multipliers=logic --target ecp5 --clock 160 --close`"
    yield Figure(row, routing.fmax_mhz, "MHz")
    yield Figure(row, rate := routing.fmax_mhz * design.design.rate().per_cycle, "Msps", least=1280)
    yield Figure(row, routing.resources["LUTs"]["used"], "LUTs")
    yield Figure("The routes that `--close` took for that", len(closure.tries))
    yield Figure("The best build that has been routed", rate, "Msps", least=2000, in_manual=False)


def cases() -> Iterator[Case]:
    yield case("lanes", _lanes, flow.build("farrow"), flow.build("farrow", {"lanes": 8}))
    yield closing(
        "routed",
        _closed,
        flow.build("farrow", {"lanes": 8, "multipliers": "logic"}, target="ecp5", clock=160),
    )
