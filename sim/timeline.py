"""Measures what each process does over a job, from the design's activity signal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilewright.hls.interface.insight import Activity

BINS = 256
"""The most intervals that a job is cut into."""


@dataclass(frozen=True)
class Track:
    name: str
    kind: str
    states: dict[str, list[int]]
    """For `working` and each reason for waiting, its cycles in each interval."""


@dataclass(frozen=True)
class Timeline:
    cycles: int
    interval: int
    """Cycles in each interval but the last."""
    tracks: list[Track]


def read_timeline(lines: Sequence[str], activity: Activity) -> Timeline | None:
    """From what follows `TIMELINE` on each of those lines."""
    if not lines:
        return None
    rows = np.array([line.split() for line in lines], np.int64)
    lengths, interval = rows[:, 0], int(rows[:, 0].max())
    interval = 1 << (interval - 1).bit_length()
    places = (np.cumsum(lengths) - lengths) // interval
    bins = np.zeros((places[-1] + 1, rows.shape[1] - 1), np.int64)
    np.add.at(bins, places, rows[:, 1:])
    columns, tracks = iter(bins.T), []
    for lane in activity.lanes:
        states: dict[str, np.ndarray] = {}
        for state in lane.states:
            states[state] = states.get(state, 0) + next(columns)
        tracks.append(Track(lane.name, lane.kind, {state: n.tolist() for state, n in states.items()}))
    return Timeline(int(lengths.sum()), interval, tracks)
