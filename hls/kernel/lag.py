"""Kernels whose results come some firings after their tokens, and are flushed out by fillers.

Fillers hold any data, and any number may come between two blocks. So a block's results must depend on that block
alone, which the model checks; and then the history that holds data needs no reset.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from tilewright.errors import CompileError
from tilewright.hls.interface.design import Clip
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Graph, Node, Operation, ordered
from tilewright.hls.kernel.marks import LIVE, MARKS
from tilewright.hls.values.ieee import to_bits
from tilewright.hls.values.types import Words
from tilewright.hls.values.words import random_words

if TYPE_CHECKING:
    from tilewright.hls.kernel.traced import Traced

DUE, ENDS = "result_due", "result_ends"
"""The outputs that such a kernel gains: whether a firing gives a result, and whether that ends a packet."""
MOST_LOADS = 128
GAP = 67
"""Fillers before the block in the model's second run."""


def holding_data(graph: Graph) -> set[Node]:
    """The nodes whose values depend on a token's data, and not only on its marks."""
    order, found, states = ordered(graph), set[Node](), set[Operation]()
    while True:
        count = len(found)
        for node in order:
            is_data = isinstance(node.op, ops.Input) and node.op.name not in MARKS
            if is_data or node.op in states or any(arg in found for arg in node.args):
                found.add(node)
                if isinstance(node.op, ops.Update):
                    states.add(node.op.state)
        if len(found) == count:
            return found


def crowding(graph: Graph, data: set[Node]) -> set[Node]:
    """The selects and small tables whose first argument holds no `data`, and steers many of them.

    Such a signal would cross the device within a cycle, unless each reader has a register of its own for it.
    """
    steered = [
        node
        for node in ordered(graph)
        if isinstance(node.op, ops.Select)
        or (isinstance(node.op, ops.Lookup) and len(node.op.table) <= ops.MAX_LOGIC_TABLE)
    ]
    loads = Counter[Node]()
    for node in steered:
        loads[node.args[0]] += node.width
    return {node for node in steered if node.args[0] not in data and loads[node.args[0]] > MOST_LOADS}


def evaluate_blocks(
    traced: Traced, inputs: Mapping[str, Words], statics: Mapping[str, Words | int]
) -> tuple[dict[str, Words], tuple[Clip, ...]]:
    """One result for each token of `inputs`, which hold whole blocks."""
    count, block, lag = len(inputs[LIVE]), traced.block, traced.lag
    padded = {name: np.concatenate([a, np.zeros((lag, *a.shape[1:]), a.dtype)]) for name, a in inputs.items()}
    outputs, clips = traced.evaluate(padded, statics)
    results = {name: array[lag:] for name, array in outputs.items()}

    # The last block once more, now between fillers of noise.
    rng, noisy = np.random.default_rng(0), {}
    for name, array in inputs.items():
        type = traced.inputs[name]
        noise = to_bits(random_words(rng, type, (GAP + lag, *type.shape)), type) * (name not in MARKS)
        noisy[name] = np.concatenate([noise[:GAP], array[count - block :], noise[GAP:]]).astype(array.dtype)
    again, _ = traced.evaluate(noisy, statics)
    if any(
        not np.array_equal(again[name][GAP + lag :], array[count - block :])
        for name, array in results.items()
    ):
        raise CompileError(
            f"Kernel {traced.name} has a lag, and a block's results change with what comes before or after the block. "
            "Count places with is_live(), and let no result depend on a filler or on another block."
        )
    return results, clips
