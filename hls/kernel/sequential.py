"""The part of the model that cannot work on whole arrays: feedback, one firing at a time."""

from collections import deque
from collections.abc import Sequence

from tilewright.errors import InputError
from tilewright.hls.kernel import ops
from tilewright.hls.kernel.graph import Graph, Node, Operation, ordered


class Recurrence:
    """Runs the nodes that lie between a state and a root. Their other arguments, `given`, come as arrays."""

    def __init__(self, roots: Graph, channels: int, most: int) -> None:
        self.roots, self.most = roots, most
        looped: dict[Node, None] = {}
        for node in ordered(roots):
            if isinstance(node.op, ops.State) or node in roots or any(arg in looped for arg in node.args):
                looped[node] = None
        self.given = list({arg: None for node in looped for arg in node.args if arg not in looped})
        self.steps = [node for node in looped if not node.op.history and not node.op.root]
        self.leaves = [node for node in looped if isinstance(node.op, ops.State)]
        self.updates = {root.op.state: root.args[0] for root in roots if isinstance(root.op, ops.Update)}
        self.states: dict[Operation, deque[int]] = {
            s: deque([s.initial] * channels * s.tokens, channels * s.tokens) for s in self.updates
        }
        lengths = {node: node.op.tokens * channels for node in looped if isinstance(node.op, ops.Delay)}
        self.delays = {node: deque([0] * length, length) for node, length in lengths.items()}

    def run(self, columns: Sequence[list[int]], tokens: int) -> tuple[dict[Operation, list[int]], list[int]]:
        """For each firing, the value of each state and the token that it works on."""
        seen: dict[Operation, list[int]] = {key: [] for key in self.states}
        fired: list[int] = []
        updates = [(following, self.states[state], seen[state]) for state, following in self.updates.items()]
        holds = [root.args[0] for root in self.roots if isinstance(root.op, ops.Hold)]
        steps = [(node, node.op.compute, node.args) for node in self.steps]
        for token in range(tokens):
            values = {node: column[token] for node, column in zip(self.given, columns, strict=True)}
            values |= {node: line[0] for node, line in self.delays.items()}
            for _ in range(self.most):
                for leaf in self.leaves:
                    values[leaf] = self.states[leaf.op][0]
                for node, compute, args in steps:
                    values[node] = compute([values[arg] for arg in args])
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
