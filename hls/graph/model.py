"""The software model of a graph: each node's own model, asked for what the outputs need.

Packets and video go through as whole arrays. In a loop nest a token is known by where it stands on each axis, not by
its turn, so any batch of tokens can be worked out on its own. Batches keep the memory small however large the job.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tilewright.hdl.sizes import ceil_div
from tilewright.hls.graph.framing import Framing
from tilewright.hls.graph.graph import Graph
from tilewright.hls.graph.loops import Axis, nest_of
from tilewright.hls.graph.node import Node
from tilewright.hls.graph.stream import Stream
from tilewright.hls.interface.design import Arrays, Clip, Job, Outcome, merge_clips
from tilewright.hls.values.ieee import to_bits
from tilewright.hls.values.types import Words

BATCH_WORDS = 1 << 15

Places = dict[Axis, NDArray[np.intp]]
"""For each axis of a nest, where each token of a batch starts on it."""


class Run:
    """The model's state during one job. A node with no outputs leaves its result in `outputs`."""

    def __init__(self, job: Job) -> None:
        self.job, self.settings = job, job.settings
        self.outputs: Arrays = {}
        self.readings: dict[str, int] = {}
        self.warnings: dict[str, None] = {}
        self.fault: tuple[int, str] | None = None
        self.unfinished: frozenset[str] = frozenset()
        self._clips: list[Clip] = []
        self._kept: dict[Hashable, Sequence[Words]] = {}
        self._asking: tuple[Stream, ...] = ()
        self._first_asked: dict[Node, tuple[Stream, ...]] = {}

    def tokens(self, stream: Stream, places: Places) -> Words:
        """The tokens of `stream`: those at `places` in a loop nest, and otherwise all."""
        node, outer = stream.node, self._asking
        self._asking = (*outer, stream)
        outputs = node.model(self, places) if places else self.kept(node, lambda: node.model(self, places))
        self._asking = outer
        return to_bits(outputs[stream.number], stream.type)

    def kept(self, key: Hashable, work_out: Callable[[], Sequence[Words]]) -> Sequence[Words]:
        """The result of `work_out`, which is called only the first time that `key` is asked for."""
        if key not in self._kept:
            self._kept[key] = work_out()
        return self._kept[key]

    def clipped(self, node: Node, clips: Iterable[Clip]) -> None:
        """Counts what the casts of `node` clipped, unless its tokens are being worked out again for another reader."""
        if list(map(id, self._first_asked.setdefault(node, self._asking))) == list(map(id, self._asking)):
            self._clips += clips

    def contents(self, stream: Stream, axes: Sequence[Axis]) -> Words:
        """All the words of a loop nest's `stream`, as one array over `axes`."""
        if (whole := stream.node.contents(self)) is not None:
            return whole.transpose([(stream.node.data_axes or ()).index(axis) for axis in axes])
        sizes = [axis.size.value(self.settings) for axis in axes]
        lanes = [nest_of(stream.order, "buffer").span(axis) or 1 for axis in axes]
        grid = list(map(ceil_div, sizes, lanes))
        tokens = np.empty((math.prod(grid), *stream.type.shape), stream.type.dtype)
        batch = max(BATCH_WORDS // stream.type.words, 1)
        for first in range(0, len(tokens), batch):
            indices = np.unravel_index(np.arange(first, min(first + batch, len(tokens))), grid)
            places = {axis: index * n for axis, index, n in zip(axes, indices, lanes, strict=True)}
            tokens[first : first + batch] = self.tokens(stream, places)
        paired = [place for axis in range(len(grid)) for place in (axis, axis + len(grid))]
        padded = tokens.reshape(*grid, *lanes).transpose(paired).reshape(np.multiply(grid, lanes))
        return padded[tuple(map(slice, sizes))]


def run_model(graph: Graph, job: Job) -> Outcome:
    run = Run(job)
    for node in graph.nodes:
        if not node.outputs:
            node.model(run, {})
        elif isinstance(node.outputs[0].order, Framing):
            # In order, so that a long chain needs no deep recursion.
            run.tokens(node.outputs[0], {})
    return Outcome(
        run.outputs, merge_clips(run._clips), tuple(run.warnings), run.fault, run.readings, run.unfinished
    )
