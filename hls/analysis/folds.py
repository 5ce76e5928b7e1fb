"""Finds how a loop folds its terms into its variables, so that several terms can be combined first.

The loop's body must be flat, as `transforms.flatten` leaves it.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from tilewright.hls.analysis.uses import definitions_in, read_by
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import Assign, For, If, Load, Ordering, Store, walk
from tilewright.hls.ir.graph import Node

Factors = tuple[Node, Node | None]
"""Of a product of floats, or one float and None."""


class Folds(NamedTuple):
    wholes: dict[Node, Node]
    """What is added to each sum of integers."""
    floats: dict[Node, list[Factors]]
    """What is added to each sum of floats."""
    others: dict[Node, Node]
    """The term of each other variable. `following` gives that variable from the variables and these terms."""
    following: dict[Node, Node]
    """In the loop's variables and in what does not depend on them."""
    dependent: set[Node]
    """The variables that the body works out from the loop's own."""


def is_float(node: Node, name: str) -> bool:
    return isinstance(node.op, ops.Apply) and (node.op.name, node.op.identity) == (name, None)


def fold_of(loop: For) -> Folds | None:
    """None if the order of the terms matters, or if anything but the folding reads a running total."""
    known: dict[Node, Node] = {total: total for total in loop.first}
    for each in walk(loop.body):
        if not known.keys().isdisjoint(read_by(each)):
            if not isinstance(each, Assign) or each not in loop.body:
                return None
            known[each.target] = ex.renamed(each.value, known)
    following = {total: ex.renamed(loop.following.get(total, total), known) for total in loop.first}
    fold = Folds({}, {}, {}, following, known.keys() - loop.first.keys())
    is_free, definitions = loop.ordering is Ordering.REDUCE, definitions_in(loop.body)

    def reads(node: Node) -> set[Node]:
        return loop.first.keys() & ex.in_order([node])

    for total, value in following.items():
        alone = reads(value) == {total} and all(
            total not in reads(v) for v in following.values() if v is not value
        )
        if alone and total.format and is_free and (terms := summands(total, value, reads)):
            fold.floats[total] = [each for term in terms for each in _products(term, definitions)]
        elif alone and not total.format and (added := _added(total, value, reads)):
            fold.wholes[total] = added
        elif term := _other_term(total, value, reads, is_free):
            fold.others[total] = term
        else:
            return None
    return fold if _is_associative(fold, loop.ordering is not Ordering.SEQUENCE) else None


def summands(total: Node, value: Node, reads: Callable[[Node], set[Node]]) -> list[Node] | None:
    terms = []
    while value is not total:
        if not is_float(value, "float_add") or reads(value.args[1]):
            return None
        value, term = value.args
        terms.append(term)
    return terms[::-1]


def _products(term: Node, definitions: Mapping[Node, Node], is_rough: bool = False) -> Iterator[Factors]:
    """A sum within a term is taken apart only where its last bits are the compiler's, as in a complex product."""
    node = term
    while node in definitions:
        node = definitions[node]
    if is_float(node, "about"):
        yield from _products(node.args[0], definitions, True)
    elif isinstance(node.op, ops.Sign) and node.op.flips:
        yield from ((ex.signed(a, flips=True), b) for a, b in _products(node.args[0], definitions, is_rough))
    elif is_float(node, "float_mul"):
        yield node.args[0], node.args[1]
    elif is_rough and (is_float(node, "float_add") or is_float(node, "float_sub")):
        yield from _products(node.args[0], definitions, True)
        for a, b in _products(node.args[1], definitions, True):
            yield ex.signed(a, flips=True) if is_float(node, "float_sub") else a, b
    else:
        yield term, None


def _added(total: Node, value: Node, reads: Callable[[Node], set[Node]]) -> Node | None:
    """`value - total`, in the bits of `total`, if that does not depend on it."""
    if value is total:
        return ex.FALSE
    op, inner = value.op, [arg for arg in value.args if reads(arg)]
    rests = {arg: _added(total, arg, reads) for arg in inner}
    if not all(rests.values()):
        return None
    args = [rests.get(arg) or arg for arg in value.args]
    if isinstance(op, ops.Bits) and op.to.width >= total.width:
        return args[0]
    if isinstance(op, ops.Select) and inner == list(value.args[1:]):
        return ex.select(*args)
    is_sum = isinstance(op, ops.Linear) and [f for arg, f in op.terms(value.args) if arg in inner] == [1]
    return ex.make(op, *args) if is_sum else None


def _other_term(total: Node, value: Node, reads: Callable[[Node], set[Node]], is_free: bool) -> Node | None:
    chooses = isinstance(value.op, ops.Select)
    if not (chooses or isinstance(value.op, ops.Bitwise) or (is_free and is_float(value, "float_mul"))):
        return None
    sides = [arg for arg in value.args[chooses:] if arg is not total]
    return sides[0] if len(sides) == 1 and not reads(sides[0]) else None


def _is_associative(fold: Folds, is_free: bool) -> bool:
    """A choice must hang on the terms alone. One that the user wrote must be a plain comparison of integers."""
    choices = {
        value.args[0] for total in fold.others if isinstance((value := fold.following[total]).op, ops.Select)
    }
    marks = {node: ex.fresh(total) for total, node in fold.others.items() if not node.is_const}
    for flag in choices:
        leaves = set(filter(ex.is_variable, ex.in_order([with_parts(flag, marks)])))
        if not leaves <= {*fold.others, *marks.values()} or len(marks) < len(fold.others):
            return False
        compares = isinstance(flag.op, ops.Less) and any(
            {*flag.args} == {*pair} for pair in fold.others.items()
        )
        if not (is_free or compares):
            return False
    return len(choices) < 2 or (
        all(len(fold.others.keys() & ex.in_order([flag])) == 1 for flag in choices)
        and all(total in ex.in_order([fold.following[total].args[0]]) for total in fold.others)
    )


def with_parts(node: Node, parts: Mapping[Node, Node]) -> Node:
    """`node`, with other nodes in the place of some of its parts."""
    copies: dict[Node, Node] = {}
    for part in ex.in_order([node]):
        copies[part] = parts.get(part) or (
            ex.make(part.op, *map(copies.__getitem__, part.args)) if part.args else part
        )
    return copies[node]


class Tally(NamedTuple):
    """`store` adds `added` to the element that `load` gave."""

    load: Load
    store: Store
    added: Node


def tallies_of(loop: For) -> list[Tally]:
    """The buffers of integers that a flat loop only adds to, as a histogram does."""
    stores = [each.body[0] if isinstance(each, If) else each for each in loop.body]
    found, definitions = [], definitions_in(loop.body)
    for store in (each for each in stores if isinstance(each, Store) and not each.buffer.format):
        users = [each for each in stores if isinstance(each, Load | Store) and each.buffer is store.buffer]
        if len(users) != 2 or not isinstance(load := users[0], Load) or load.target.type != store.buffer.type:
            continue
        known = {load.target: load.target}
        for each in walk(loop.body):
            if each is not store and not known.keys().isdisjoint(read_by(each)):
                if not isinstance(each, Assign):
                    break
                known[each.target] = ex.renamed(each.value, known)
        else:
            places = ([expanded(at, definitions) for at in each.subscripts] for each in (load, store))
            value, count = ex.renamed(store.value, known), load.target
            added = _added(count, value, lambda node, count=count: {count} & {*ex.in_order([node])})  # type: ignore[misc]
            leaks = known.keys() & ex.in_order([*loop.following.values(), *store.subscripts])
            found += (
                [Tally(load, store, added)] if added and next(places) == next(places) and not leaks else []
            )
    return found


def expanded(node: Node, definitions: Mapping[Node, Node], depth: int = 12) -> Node:
    """`node` with the definitions of its integer variables in their place."""

    def leaf(variable: Node) -> Node:
        is_open = depth and variable in definitions and not variable.format
        return expanded(definitions[variable], definitions, depth - 1) if is_open else variable

    return ex.substitute(node, leaf)
