"""Subscripts that follow a loop's counter except at a few places, as those of a padded or a rolled array do."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tilewright.hls.analysis.folds import expanded
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import For
from tilewright.hls.ir.graph import Node, Numbers

MOST_RUNS = 12


class EdgeRun(NamedTuple):
    """Where the counter is in `span`, the subscript is the counter plus `offset`."""

    span: range
    offset: int


def runs_of(subscript: Node, loop: For, definitions: Mapping[Node, Node]) -> list[EdgeRun]:
    """The longest first. There are none if the subscript is a plain sum, or hangs on anything but the counter."""
    parts = ex.in_order([whole := expanded(subscript, definitions)])
    if not loop.trips or loop.step != 1 or all(isinstance(p.op, ops.Linear) or not p.args for p in parts):
        return []
    if any(p.format or p.width > 60 or not (p.args or p.is_const or p is loop.counter) for p in parts):
        return []
    values: dict[Node, Numbers] = {loop.counter: (counters := np.arange(loop.start.low, loop.stop.low))}
    for part in (part for part in parts if part is not loop.counter):
        values[part] = part.op.compute([values[arg] for arg in part.args])
    offsets = (values[whole] - counters).astype(np.int64)
    starts = [0, *(np.flatnonzero(np.diff(offsets)) + 1).tolist()]
    if len(starts) > min(MOST_RUNS, loop.trips // 2):
        return []
    spans = (
        range(loop.start.low + a, loop.start.low + b)
        for a, b in zip(starts, [*starts[1:], loop.trips], strict=True)
    )
    runs = [EdgeRun(span, int(offsets[start])) for span, start in zip(spans, starts, strict=True)]
    return sorted(runs, key=lambda run: -len(run.span))
