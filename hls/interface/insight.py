"""What a design tells reports and place and route about itself. All plain values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Rate:
    """A design's throughput for each MHz of clock."""

    per_cycle: float
    unit: str


@dataclass(frozen=True)
class Origin:
    """The line of the user's program that a signal comes from."""

    line: str
    source: str
    operation: str


@dataclass(frozen=True)
class ProcessStates:
    """One process on the timeline."""

    name: str
    kind: str
    """`load`, `compute` or `store`."""
    states: tuple[str, ...]
    """`working`, and then each reason for waiting. At most one holds in a cycle."""


@dataclass(frozen=True)
class Activity:
    """A signal inside the core with a bit for each state of each lane, the first lowest."""

    path: tuple[str, ...]
    lanes: tuple[ProcessStates, ...]


@dataclass(frozen=True)
class Plot:
    """Curves over one axis, for the report."""

    title: str
    x_label: str
    y_label: str
    x: ArrayLike
    curves: Mapping[str, ArrayLike]
    note: str = ""
    log: bool = False
    """Whether both axes are logarithmic."""


@dataclass(frozen=True)
class Picture:
    """Bytes of shape (height, width), (height, width, 3) or (height, width, 4), for the report."""

    title: str
    pixels: ArrayLike
    note: str = ""
