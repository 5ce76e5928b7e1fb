"""The part of the model that cannot work on whole arrays: feedback, one firing at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilewright.errors import InputError
from tilewright.hls.kernel.graph import Graph, Node, Op, ordered


class Recurrence:
    """Runs the nodes that lie between a state and an UPDATE or HOLD. Their other arguments, `given`, come as arrays.

    `operations` computes each kind of node on Python integers.
    """

    def __init__(
        self, roots: Graph, channels: int, most: int, operations: Mapping[Op, Callable[..., Any]]
    ) -> None:
        self.roots, self.most, self.operations = roots, most, dict(operations) | {Op.CALL: self._call}
        looped: dict[Node, None] = {}
        for node in ordered(roots):
            if node.op is Op.STATE or node in roots or any(arg in looped for arg in node.args):
                looped[node] = None
        self.given = list({arg: None for node in looped for arg in node.args if arg not in looped})
        self.steps = [node for node in looped if node.op not in (Op.STATE, Op.DELAY) and node not in roots]
        self.leaves = [node for node in looped if node.op is Op.STATE]
        self.states = {
            root.attr: deque([root.attr[1]] * channels, channels) for root in roots if root.op is Op.UPDATE
        }
        lengths = {node: node.attr * channels for node in looped if node.op is Op.DELAY}
        self.delays = {node: deque([0] * length, length) for node, length in lengths.items()}

    def run(self, columns: Sequence[list[int]], tokens: int) -> tuple[dict[Any, list[int]], list[int]]:
        """For each firing, the value of each state and the token that it works on."""
        seen: dict[Any, list[int]] = {key: [] for key in self.states}
        fired: list[int] = []
        updates = [
            (root.args[0], self.states[root.attr], seen[root.attr])
            for root in self.roots
            if root.op is Op.UPDATE
        ]
        holds = [root.args[0] for root in self.roots if root.op is Op.HOLD]
        steps = [(node, self.operations[node.op], node.attr, node.args) for node in self.steps]
        for token in range(tokens):
            values: dict[Node, Any] = {
                node: column[token] for node, column in zip(self.given, columns, strict=True)
            }
            values |= {node: line[0] for node, line in self.delays.items()}
            for _ in range(self.most):
                for leaf in self.leaves:
                    values[leaf] = self.states[leaf.attr][0]
                for node, operation, attr, args in steps:
                    values[node] = operation(attr, *[values[arg] for arg in args])
                for following, line, record in updates:
                    record.append(line[0])
                    line.append(values[following])
                fired.append(token)
                if not (holds and values[holds[0]]):
                    break
            else:
                raise InputError(
                    f"{self.roots[-1].line}: an input is held for more than the {self.most} firings that `most` "
                    "allows. Raise it, or change the settings."
                )
            for node, line in self.delays.items():
                line.append(values[node.args[0]])
        return seen, fired

    def _call(self, body: Any, *args: int) -> list[int]:
        places = [(name, index, 0) for name, type in body.inputs.items() for index in range(type.words)]
        ports, values = dict(zip(places, args, strict=True)), dict[Node, Any]()
        for node in ordered(body.graph):
            if node.op in (Op.INPUT, Op.CONST):
                values[node] = ports[node.attr] if node.op is Op.INPUT else node.low
            else:
                values[node] = self.operations[node.op](node.attr, *[values[arg] for arg in node.args])
        return [values[node] for node in body.graph]
