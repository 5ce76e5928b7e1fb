"""Measures what each process does over a job, from the design's activity signal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilewright.hls.insight import Activity
from tilewright.soc import Accelerator

BINS = 256
"""The most intervals that a job is cut into."""

# The simulator cannot know the job's length, so its interval doubles whenever the time has.
_MONITOR = """
  wire [{last}:0] activity = dut.core.{path};
  reg [63:0] tallies [0:{last}];
  reg [63:0] watched = 0, gathered = 0, interval = 1;
  integer state;
  initial for (state = 0; state <= {last}; state = state + 1) tallies[state] = 0;
  always @(posedge {clock}) begin
    if (started && !finished) begin
      for (state = 0; state <= {last}; state = state + 1)
        if (activity[state] === 1'b1) tallies[state] = tallies[state] + 1;
      watched = watched + 1;
      gathered = gathered + 1;
    end
    if (gathered == interval || gathered != 0 && (finished || stuck)) begin
      $write("TIMELINE %0d", gathered);
      for (state = 0; state <= {last}; state = state + 1) begin
        $write(" %0d", tallies[state]);
        tallies[state] = 0;
      end
      $display("");
      gathered = 0;
      if (watched == {bins} * interval) interval = 2 * interval;
    end
  end
"""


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


def with_monitor(harness: str, accelerator: Accelerator, activity: Activity) -> str:
    """The harness's Verilog, which then also prints `TIMELINE` lines."""
    states = sum(len(lane.states) for lane in activity.lanes)
    monitor = _MONITOR.format(
        last=states - 1, path=".".join(activity.path), clock=accelerator.ports[0].name, bins=BINS
    )
    body, end, rest = harness.rpartition("endmodule")
    return body + monitor + end + rest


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
