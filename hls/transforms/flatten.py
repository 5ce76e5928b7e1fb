"""Turns the branches of a loop into flags, so that its iterations can run side by side.

A flat body has only assignments, loads, assertions, stores with or without an `If` of their own, and flat loops. Each
of its variables is set once.
"""

from collections import Counter
from dataclasses import replace

from tilewright.hls.analysis.uses import is_closed
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Assert, Assign, Block, Body, For, If, Leave, Load, Store
from tilewright.hls.ir.graph import Node


def flattened(loop: For) -> For | None:
    """None if a loop inside it is a `while`, may be skipped or left early, or fills a buffer."""
    if not _can_flatten(loop):
        return None
    return _Flattener(Counter(each.target for each in form.walk(loop.body) if isinstance(each, Assign))).loop(
        loop
    )


def _can_flatten(loop: form.While) -> bool:
    def suits(each: form.Statement) -> bool:
        if isinstance(each, form.While):
            return _can_flatten(each)
        return not any(isinstance(inner, form.While | form.Fill | form.Put) for inner in form.walk([each]))

    return isinstance(loop, For) and is_closed(loop.body) and all(map(suits, loop.body))


class _Flattener:
    def __init__(self, counts: Counter[Node]) -> None:
        self.counts, self.names = counts, dict[Node, Node]()
        self.left: dict[form.Label, Node] = {}

    def of(self, node: Node) -> Node:
        return ex.renamed(node, self.names)

    def loop(self, loop: For) -> For:
        first, start, stop = (
            {t: self.of(v) for t, v in loop.first.items()},
            self.of(loop.start),
            self.of(loop.stop),
        )
        self.add(loop.body, ex.TRUE, body := Body())
        following = {target: self.of(value) for target, value in loop.following.items()}
        return replace(loop, start=start, stop=stop, body=body, first=first, following=following)

    def add(self, body: Body, when: Node, flat: Body) -> Node:
        """Gives the flag that the end of `body` is reached."""
        for each in body:
            match each:
                case Assign() if self.counts[each.target] > 1:
                    value = self.of(each.value)
                    value = ex.select(when, value, self.names.get(each.target, value))
                    self.names[each.target] = name = ex.fresh(each.target)
                    flat.append(Assign(name, value))
                case Assign():
                    flat.append(Assign(each.target, self.of(each.value)))
                case Load():
                    subscripts = tuple(map(self.of, each.subscripts))
                    flat.append(replace(each, subscripts=subscripts, when=ex.and_(self.of(each.when), when)))
                case Store():
                    store = replace(
                        each, subscripts=tuple(map(self.of, each.subscripts)), value=self.of(each.value)
                    )
                    flat.append(store if when is ex.TRUE else If(when, [store]))
                case Assert():
                    flat.append(Assert(ex.or_(self.of(each.holds), ex.inverse(when)), each.fault))
                case If():
                    test = self.of(each.test)
                    yes = self.add(each.body, ex.and_(when, test), flat)
                    no = self.add(each.otherwise, ex.and_(when, ex.inverse(test)), flat)
                    when = when if is_closed([each]) else ex.or_(yes, no)
                case Leave():
                    self.left[each.label] = ex.or_(self.left[each.label], when)
                    return ex.FALSE
                case Block():
                    self.left[each.label] = ex.FALSE
                    end = self.add(each.body, when, flat)
                    when = when if is_closed([each]) else ex.or_(end, self.left[each.label])
                case For():
                    flat.append(self.loop(each))
        return when
