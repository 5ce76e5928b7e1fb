"""Timing closure: schedule and route a design again, until it meets its clock or the tries run out."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from tilewright.errors import CompileError, InputError
from tilewright.formats.documents import Json
from tilewright.hls.builder.core import PROCESSES
from tilewright.hls.ir.ops import Mul
from tilewright.sim import Progress
from tilewright.soc import Accelerator
from tilewright.synth import Device, DoesNotFit, Routing, route
from tilewright.synth.closure import Closure, Try, fingerprint
from tilewright.toolchain.progress import told

TRIES, MOST_TRIES = 6, 100
SPARE_NS = 0.2
"""Added to a path's miss, as the next placement will have slow wires of its own."""
NEAR = 0.95
"""From this share of the clock up, another seed may well meet it."""


def check_tries(close: bool, tries: int | None) -> int:
    """How many routes closure may take: 0 without `close`."""
    if tries is not None and not close:
        raise InputError("--tries is for timing closure. Add --close.")
    if tries is not None and not (isinstance(tries, int) and 1 <= tries <= MOST_TRIES):
        raise InputError(f"--tries must be from 1 to {MOST_TRIES}, not {tries}.")
    return (tries or TRIES) if close else 0


def close_timing(
    accelerator: Accelerator, device: Device, tries: int, progress: Progress | None
) -> tuple[Accelerator, Closure]:
    """The first try that meets the clock, or else the fastest. Each has the next seed, and the changes so far."""
    done: list[tuple[Accelerator, Routing]] = []
    for number in range(tries):
        told(progress)(f"Closing timing: try {number + 1} of {tries}", None)
        following = _following(done) if done else accelerator
        seed = accelerator.seed + number
        try:
            following, routing = _fitted(_seeded(following, seed), device, progress)
        except DoesNotFit:
            if not done:
                raise
            # The added registers or logic do not fit, so only seeds are left to try.
            following = _seeded(replace(done[-1][0], rebuild=None), seed)
            routing = route(following, device, progress=progress)
        done.append((following, routing))
        if routing.met:
            break
    best, routing = max(done, key=lambda each: each[1].fmax_mhz)
    return best, Closure(
        target=device.target,
        clock_mhz=routing.clock_mhz,
        device=routing.device,
        seed=best.seed,
        margins_ns=_margins(best),
        in_logic=_in_logic(best),
        verilog_sha256=fingerprint(best.verilog),
        tries=[
            Try(seed=built.seed, margins_ns=_margins(built), in_logic=_in_logic(built), fmax_mhz=r.fmax_mhz)
            for built, r in done
        ],
    )


def _following(done: list[tuple[Accelerator, Routing]]) -> Accelerator:
    """Margins add registers, which can crowd a large design. If they made a near miss worse, only seeds are left."""
    best, routing = max(reversed(done), key=lambda each: each[1].fmax_mhz)
    if best is not done[-1][0] and routing.fmax_mhz >= NEAR * routing.clock_mhz:
        return best
    return _rescheduled(*done[-1])


def _fitted(
    accelerator: Accelerator, device: Device, progress: Progress | None
) -> tuple[Accelerator, Routing]:
    """Routes it. While DSP blocks run out, one kernel after another moves its products to logic, the largest first."""
    try:
        return accelerator, route(accelerator, device, progress=progress)
    except DoesNotFit as error:
        kernels = sorted(_kernels(accelerator), key=lambda kernel: -kernel["estimate"]["dsps"])
        moves = (_moved_to_logic(accelerator, kernel["name"]) for kernel in kernels)
        if error.lacks_dsps and (moved := next(filter(None, moves), None)):
            with suppress(DoesNotFit):
                return _fitted(_seeded(moved, accelerator.seed), device, progress)
        raise


def misses(routing: Routing) -> dict[str, tuple[float, bool]]:
    """For each node on a failing path: the nanoseconds by which its slowest misses, and whether that has a product."""
    found: dict[str, tuple[float, bool]] = {}
    for path in reversed(routing.paths):
        if (miss := path.delay_ns - 1000 / routing.clock_mhz) > 0:
            signals = (step.signal.split(".") for step in path.steps)
            nodes = (parts[2] for parts in signals if parts[:2] == ["core", PROCESSES] and parts[3:])
            found |= dict.fromkeys(nodes, (miss, any(step.operation == Mul.label for step in path.steps)))
    return found


def _rescheduled(accelerator: Accelerator, routing: Routing) -> Accelerator:
    """With the misses added to the nodes' margins, unless that would make a kernel take its tokens less often.

    A margin cannot shorten a path through a DSP block, so a kernel that misses there again moves its products to logic.
    """
    if (rebuild := accelerator.rebuild) is None:
        return accelerator
    for node, (miss, in_product) in misses(routing).items():
        margins = _margins(accelerator)
        if in_product and node in margins and (moved := _moved_to_logic(accelerator, node)):
            accelerator = moved
            continue
        wider = margins | {node: round(margins.get(node, 0) + miss + SPARE_NS, 2)}
        rebuilt, intervals = rebuild(wider, _in_logic(accelerator)), _intervals(accelerator)
        # A kernel's margin may change its stages only once it has grown. Most other nodes have no schedule.
        if _intervals(rebuilt) == intervals and (node in intervals or rebuilt.verilog != accelerator.verilog):
            accelerator = rebuilt
    return accelerator


def _moved_to_logic(accelerator: Accelerator, node: str) -> Accelerator | None:
    """With the products of `node` in logic, and no margin for it. None if that frees no DSP block or raises an II."""
    if accelerator.rebuild is None:
        return None
    margins = {other: margin for other, margin in _margins(accelerator).items() if other != node}
    try:
        moved = accelerator.rebuild(margins, [*_in_logic(accelerator), node])
    except CompileError:
        return None
    frees = moved.design.estimate()["dsps"] < accelerator.design.estimate()["dsps"]
    return moved if frees and _intervals(moved) == _intervals(accelerator) else None


def _seeded(accelerator: Accelerator, seed: int) -> Accelerator:
    return accelerator if seed == accelerator.seed else replace(accelerator, seed=seed)


def _margins(accelerator: Accelerator) -> dict[str, float]:
    return dict(accelerator.design.platform.margins_ns)


def _in_logic(accelerator: Accelerator) -> list[str]:
    return list(accelerator.design.platform.in_logic)


def _kernels(accelerator: Accelerator) -> list[Json]:
    return accelerator.design.report().get("kernels", [])


def _intervals(accelerator: Accelerator) -> Mapping[str, int]:
    return {kernel["name"]: kernel["ii"] for kernel in _kernels(accelerator)}
