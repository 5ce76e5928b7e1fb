"""What a budget is: its parameters, its margin, its refusal, and its rows in the report."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field

from tilewright.errors import InputError
from tilewright.formats.documents import Json
from tilewright.hls.targets import Area

PARTS = {"luts": "LUTs", "dsps": "DSP blocks", "brams": "Block RAMs of 36 Kb"}
MARGIN = 1.12
"""Synthesis may take so many times the estimate's LUTs."""
AREA_PRICE = 0.1
"""Of the job's cycles: what all of the budget's LUTs must save to be worth using. DSPs and block RAMs cost a third."""


@dataclass(slots=True, unsafe_hash=True)
class Size:
    """What a budget limits."""

    luts: float
    dsps: float
    brams: float

    def __add__(self, other: "Size") -> "Size":
        return Size(self.luts + other.luts, self.dsps + other.dsps, self.brams + other.brams)

    def __mul__(self, count: float) -> "Size":
        return Size(self.luts * count, self.dsps * count, self.brams * count)

    @property
    def parts(self) -> tuple[float, float, float]:
        return self.luts, self.dsps, self.brams

    def excess(self, budget: "Size") -> float:
        """The shares by which its parts pass the budget's, summed."""
        return sum(
            max(used - most, 0) / max(most, 1) for used, most in zip(self.parts, budget.parts, strict=True)
        )

    def fits(self, budget: "Size") -> bool:
        return self.luts <= budget.luts and self.dsps <= budget.dsps and self.brams <= budget.brams


OPEN = Size(100_000, 1_000, 400)
"""What stands for a part of the budget that is not given."""


def size_of(found: Area) -> Size:
    return Size(found.luts, found.dsps, found.brams)


def at_most(estimate: Area) -> Size:
    """The most that synthesis is expected to find."""
    return replace(size_of(estimate), luts=math.ceil(estimate.luts * MARGIN))


def merit(cycles: float, size: Size, budget: Size) -> float:
    """Lower is better."""
    luts, dsps, brams = (used / max(most, 1) for used, most in zip(size.parts, budget.parts, strict=True))
    return math.log(cycles + 1) + AREA_PRICE * (luts + (dsps + brams) / 3)


def budget_fields() -> dict[str, Any]:
    """For a pydantic model."""
    return {
        name: (
            int | None,
            Field(None, ge=0, description=f"{what} that the design may use, to be as fast as it can"),
        )
        for name, what in PARTS.items()
    }


class Budget:
    """It is false if the parameters give no part of it."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self.given: dict[str, int] = {
            name: parameters[name] for name in PARTS if parameters[name] is not None
        }
        self.size = Size(*(self.given.get(name, most) for name, most in zip(PARTS, OPEN.parts, strict=True)))

    def __bool__(self) -> bool:
        return bool(self.given)

    def check(self, smallest: Size) -> None:
        parts = zip(PARTS, smallest.parts, strict=True)
        if needs := {name: math.ceil(part) for name, part in parts if part > self.given.get(name, part)}:
            short = " and ".join(f"{name}={self.given[name]}" for name in needs)
            works = " ".join(f"-p {name}={count}" for name, count in {**self.given, **needs}.items())
            raise InputError(f"The smallest design does not fit in {short}. It fits with {works}.")

    def rows(self, estimate: Area) -> list[Json]:
        """The first rows of `Design.budget`."""
        return [row("This design, estimated", size_of(estimate), 1), row("Its budget", self.size, 1)]


def row(what: str, size: Size, speed: float) -> Json:
    return {
        "what": what,
        **dict(zip(PARTS, map(math.ceil, size.parts), strict=True)),
        "speed": round(speed, 2),
    }
