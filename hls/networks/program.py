"""A network's image: a schedule for one inference, and where it saves loads of weights, one for several at once."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from tilewright.hls.networks.commands import Image
from tilewright.hls.networks.cost import effort
from tilewright.hls.networks.engine import MOST_MEMBERS, Engine
from tilewright.hls.networks.fusion import Lowered
from tilewright.hls.networks.placement import TooSmall
from tilewright.hls.networks.planner import EngineSchedule, plan
from tilewright.hls.networks.work import Location

_WORTH = 1.1
"""More inferences run at once only if that makes each so many times as fast."""


@dataclass(frozen=True)
class NetworkProgram:
    engine: Engine
    image: bytes
    single: EngineSchedule
    several: EngineSchedule | None
    least: int
    """`several` runs while more inferences than this are left."""

    @property
    def scratch_bytes(self) -> int:
        return max(each.scratch_bytes for each in (self.single, self.several) if each)

    def rounds(self, batch: int) -> Iterator[tuple[EngineSchedule, int]]:
        """Each schedule that a job runs, and the inferences that are left when it starts."""
        while batch > 0:
            schedule = self.several if self.several and batch > self.least else self.single
            yield schedule, batch
            batch -= schedule.members


def compile_network(lowered: Lowered, engine: Engine) -> NetworkProgram:
    """Raises `TooSmall` if a layer does not fit."""
    image, groups = Image(engine), _groups(lowered, engine)
    single, several, least = plan(lowered, engine, image, alone=not groups), None, 0
    while groups and not several:
        group = groups.pop()
        with suppress(TooSmall):
            several = plan(group, engine, image, alone=False)
            least = min(int(_estimate(group, engine) / _estimate(lowered, engine)), group.members - 1)
    content = image.finish(single.commands[0], several.commands[0] if several else None, max(least, 1))
    return NetworkProgram(engine, content, single, several, max(least, 1))


def _groups(lowered: Lowered, engine: Engine) -> list[Lowered]:
    """The network for more and more inferences at once, while each doubling is worth it."""
    found = [lowered]
    if lowered.network.state or any(isinstance(work.weights, Location) for work in lowered.every_work):
        return []
    while lowered.weight_bytes()[1] > engine.weight_bytes and (last := found[-1]).members < MOST_MEMBERS:
        if _estimate(last, engine) < _WORTH * _estimate(last, engine, loads=0.5):
            break
        found.append(Lowered(lowered.network, engine.macs, lowered.rates, 2 * last.members))
    return found[1:]


def _estimate(lowered: Lowered, engine: Engine, loads: float = 1) -> float:
    """In cycles, if each work lasts as long as its products or as that share of its weights' loads."""
    return sum(
        max(
            effort(work, engine, lowered.rates).cycles,
            loads * work.weight_bytes(engine) / lowered.rates.bus_bytes,
        )
        for work in lowered.every_work
    )
