"""The operations with which one kernel calls another that is compiled once and shared."""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from tilewright.hls.ir.graph import Node, Numbers, Operation, ordered
from tilewright.hls.ir.ops import Input

if TYPE_CHECKING:
    from tilewright.hls.kernel.traced import Traced


class KernelCall(Operation):
    """A shared kernel or a Verilog module, whose output words are read through `CallResult`."""

    body: Traced
    kind, label, levels = property(lambda self: self.body.name), property(lambda self: f"call {self.kind}"), 8

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        """On arrays this is slow. The model runs a body on arrays itself, to count its clips."""
        if any(isinstance(arg, np.ndarray) for arg in args):
            calls = np.frompyfunc(lambda *words: self.compute(words), len(args), 1)(*args)
            return [np.frompyfunc(itemgetter(word), 1, 1)(calls) for word in range(len(self.body.graph))]
        if self.body.module:
            return [
                int(column[0]) for column in self.body.module.run([np.array(arg, object) for arg in args])[0]
            ]
        if self.body.model:
            return [int(self.body.model(args))]
        ports, values = dict(zip(self.body.words, args, strict=True)), dict[Node, Numbers]()
        for node in ordered(self.body.graph):
            op, operands = node.op, [values[arg] for arg in node.args]
            values[node] = ports[op] if isinstance(op, Input) else op.compute(operands)
        return [int(values[node]) for node in self.body.graph]


class CallResult(Operation):
    """One output word of the `KernelCall` that is its argument."""

    word: int
    kind, levels = "result", 0

    def text(self, args: Sequence[str]) -> str:
        return f"{args[0]}[{self.word}]"

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        return args[0][self.word]
