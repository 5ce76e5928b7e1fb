"""When a step must wait at a stage. That stage and all before it then hold, and the later ones go on."""

from collections.abc import Iterator
from dataclasses import dataclass

from tilewright.hls.backends.pipelined.schedule import StepSchedule
from tilewright.hls.backends.pipelined.sites import Access
from tilewright.hls.ir.form import (
    Buffer,
)
from tilewright.hls.ir.graph import Node

MOST_COMPARED = 16
"""An access with more rivals than this waits for any of them, whatever their addresses."""
MOST_TESTS = 100
"""In the condition of a rival. A larger one is widened, which can only add stalls."""


@dataclass(frozen=True)
class Rival:
    """An earlier step, at `stage`, that may yet use the same place."""

    stage: int
    when: int
    address: Node | None
    """None if any address conflicts."""


@dataclass(frozen=True)
class Interlock:
    """The step at `stage` waits if `when` holds for it, and it has a rival or its input has not come."""

    stage: int
    when: int
    address: Node | None
    reason: str
    rivals: tuple[Rival, ...] = ()
    input: Buffer | None = None
    cached: Access | None = None
    """An access to memory, which waits until its cache or its combiner can serve it."""


def perhaps(plan: StepSchedule, when: int, stage: int, *, registered: bool = False) -> int:
    """`when`, as far as a step at `stage` can tell. A rival's flags have far to go, and must be `registered`."""
    logic = plan.step.logic
    return logic.perhaps(
        when,
        [
            flag
            for flag in logic.tested(when)
            if not plan.knows(flag, stage) or (registered and plan.ready[flag] > (stage, 0))
        ],
    )


def interlocks(plan: StepSchedule) -> Iterator[Interlock]:
    logic = plan.step.logic
    for site, stage in plan.stage.items():
        when, buffer = perhaps(plan, site.when, stage), site.store
        address = (
            site.address if site.address and not site.fills and plan.knows(site.address, stage) else None
        )
        if site.in_memory:
            reason = f"{'writing' if site.writes else 'reading'} {site.name} in memory"
            yield Interlock(stage, when, site.address, reason, cached=site)
        elif isinstance(buffer, Buffer) and buffer.is_stream:
            yield Interlock(stage, when, None, f"the stream {buffer.name}", input=buffer)
        elif isinstance(buffer, Buffer) and buffer.is_input:
            # The load has the RAM's one write port, so a store waits for all of it.
            in_step = site.in_ram and not site.writes
            at = address if in_step else None
            # A stall within the stages of an operator costs it a queue, and lanes have many operators.
            early = (
                n
                for n in range(stage)
                if plan.has_lanes
                and all(plan.knows(each, n) for each in (*filter(None, [at]), *logic.tested(when)))
            )
            yield Interlock(next(early, stage), when, at, f"the load of {buffer.name}", input=buffer)
        rivals: dict[str, dict[tuple[int, Node | None], int]] = {}
        others = [o for o in plan.users[buffer] if (site.writes or o.writes) and plan.stage[o] > stage]
        others = [other for other in others if site.shares_a_bank(other)]
        compares = address is not None and len(others) <= MOST_COMPARED
        for other in others:
            for reason, rival in _rivals(plan, site, other, compares=compares):
                found, key = rivals.setdefault(reason, {}), (rival.stage, rival.address)
                either = logic.either(found.get(key, 0), logic.widened(rival.when, MOST_TESTS))
                found[key] = logic.widened(either, MOST_TESTS)
        for reason, found in rivals.items():
            yield Interlock(
                stage, when, address, reason, tuple(Rival(at, w, a) for (at, a), w in found.items())
            )


def _rivals(
    plan: StepSchedule, site: Access, other: Access, *, compares: bool
) -> Iterator[tuple[str, Rival]]:
    own, theirs = plan.stage[site], plan.stage[other]
    control = site.store in (plan.step.part, plan.step.state)
    reason = "the test that ends the loop" if control else f"the dependence through {site.name}"
    if site.in_ram and site.writes and other.writes:
        yield f"the write port of {site.name}", Rival(theirs, other.when, None)
    if (
        site.address
        and site.address.is_const
        and other.address
        and other.address.is_const
        and site.differs(other)
    ):
        return
    # In the cycle of a write, a RAM's read is given the new value, and that of a register or a cache has the old.
    spared = other.writes and not site.in_memory if site.in_ram else not other.writes
    for stage in (n for n in range(own + 1, theirs + 1 - spared) if n - own >= site.steps_from(other)):
        known = compares and other.address and not other.fills and plan.knows(other.address, stage)
        yield (
            reason,
            Rival(stage, perhaps(plan, other.when, stage, registered=True), other.address if known else None),
        )
