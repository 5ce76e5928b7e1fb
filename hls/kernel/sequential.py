"""The part of the model that cannot work on whole arrays: feedback, one firing at a time."""

import operator
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import cast

from tilewright.errors import InputError
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Graph, Node, Operation, ordered

LONGEST_SUM = 64
"""Python cannot parse an expression that is nested much deeper."""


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

        self._loop = self._compiled()

    def run(self, columns: Sequence[list[int]], tokens: int) -> tuple[dict[Operation, list[int]], list[int]]:
        """For each firing, the value of each state and the token that it works on."""
        seen: dict[Operation, list[int]] = {key: [] for key in self.states}
        fired: list[int] = []
        if not self._loop(zip(range(tokens), *columns, strict=True), fired, *seen.values()):
            raise InputError(
                f"{self.roots[-1].line}: an input is held for more than the {self.most} firings that `most` "
                "allows. Raise it, or change the settings."
            )
        return seen, fired

    def _compiled(self) -> Callable[..., bool]:
        """The loop over tokens as one Python function, with a variable for each node. It fails if one is held too
        long.
        """
        nodes = [*self.given, *self.delays, *self.leaves, *self.steps]
        name = {node: f"v{number}" for number, node in enumerate(nodes)}
        kept = {state: number for number, state in enumerate(self.states)}
        scope: dict[str, object] = {f"kept{kept[state]}": line for state, line in self.states.items()}
        scope |= {f"{name[node]}_line": line for node, line in self.delays.items()}
        scope |= {f"{name[node]}_op": node.op.compute for node in self.steps}
        firing = [f"{name[leaf]} = kept{kept[leaf.op]}[0]" for leaf in self.leaves]
        firing += [f"{name[node]} = {_expression(node, name)}" for node in self.steps]
        for state, following in self.updates.items():
            firing += [
                f"seen{kept[state]}.append(kept{kept[state]}[0])",
                f"kept{kept[state]}.append({name[following]})",
            ]
        firing.append("fired.append(token)")
        for hold in (root.args[0] for root in self.roots if isinstance(root.op, ops.Hold)):
            held = [*firing, f"if not {name[hold]}: break"]
            firing = [f"for _ in range({self.most}):", *(f" {line}" for line in held), "else: return False"]
        body = [f"{name[node]} = {name[node]}_line[0]" for node in self.delays] + firing
        body += [f"{name[node]}_line.append({name[node.args[0]]})" for node in self.delays]
        source = [
            f"def loop(tokens, fired, {', '.join(f'seen{number}' for number in kept.values())}):",
            f" for token, {', '.join(name[node] for node in self.given)} in tokens:",
            *(f"  {line}" for line in body),
            " return True",
        ]
        exec("\n".join(source), scope)
        return cast(Callable[..., bool], scope["loop"])


def _expression(node: Node, name: Mapping[Node, str]) -> str:
    """What `node.op.compute` does, written out if that is only Python's operators, and otherwise as a call."""
    args = [name[arg] for arg in node.args]
    if len(args) <= LONGEST_SUM:
        with suppress(TypeError):
            return _Text.of(node.op.compute([_Text(arg) for arg in args]))
    return f"{name[node]}_op([{', '.join(args)}])"


def _operator(symbol: str) -> Callable[..., "_Text"]:
    def apply(self: "_Text", other: object) -> "_Text":
        return _Text(f"({self.text} {symbol} {_Text.of(other)})")

    return apply


class _Text:
    """Stands for an integer, and records the operators that are applied to it. Anything else is a `TypeError`."""

    __array_ufunc__ = None

    def __init__(self, text: str) -> None:
        self.text = text

    @staticmethod
    def of(operand: object) -> str:
        return operand.text if isinstance(operand, _Text) else f"({operator.index(operand):#x})"  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        raise TypeError

    __add__, __sub__, __mul__, __and__, __or__, __xor__ = map(_operator, "+-*&|^")
    __rshift__, __lt__, __gt__, __ge__ = map(_operator, (">>", "<", ">", ">="))
    __eq__, __ne__ = map(_operator, ("==", "!="))  # type: ignore[assignment]
