"""The lengths of arrays: constants, expressions of the registers that hold sizes, or values worked out on the way."""

import functools
import operator
from collections.abc import Sequence

from tilewright.hls.frontends.procedures import arithmetic, operators
from tilewright.hls.frontends.procedures.kinds import Number, constant_of
from tilewright.hls.frontends.procedures.refusals import NeedsConstants, Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.views import Places
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import Assign
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.expr import Check, Expr, as_expr, choose

LONGEST = 1 << 28
"""An axis whose length is not known to be below this has no bound."""


def shown(lengths: Sequence[Node]) -> str:
    """As NumPy prints a shape. A length that is known only at run time is a question mark."""
    return str(tuple(length.low if length.is_const else "?" for length in lengths)).replace("'", "")


def expanded(reader: Reader, node: Node) -> Node:
    """`node` with each variable's definition in its place, so that equal lengths are one node."""

    def leaf(variable: Node) -> Node:
        if variable in reader.definitions and variable not in reader.expansions:
            reader.expansions[variable] = expanded(reader, reader.definitions[variable])
        return reader.expansions.get(variable, variable)

    return ex.substitute(node, leaf)


def expr_of(reader: Reader, length: Node) -> Expr | None:
    """`length` as an expression of registers, if it depends on nothing else."""
    found: dict[Node, Expr] = {}
    for node in ex.in_order([expanded(reader, length)]):
        args = [found[arg] for arg in node.args]
        if isinstance(node.op, ops.RegisterValue):
            found[node] = node.op.expr
        elif isinstance(node.op, ops.Select):
            found[node] = choose(*args)
        elif isinstance(node.op, ops.Apply) and node.op.name == "divide" and node.args[1].low > 0:
            found[node] = operator.floordiv(*args)
        elif not node.format and isinstance(
            node.op, ops.Linear | ops.Mul | ops.Shr | ops.Less | ops.Equal | ops.Bitwise
        ):
            found[node] = as_expr(node.op.compute(args))
        elif node.is_const:
            found[node] = as_expr(node.low)
        else:
            return None
    return found[node].at_least(length.low).at_most(length.high)


def at_most(reader: Reader, length: Node, most: int) -> Node:
    """A length that is known not to pass `most`, in a variable that says so."""
    if length.low >= 0 and length.high <= most:
        return reader.named(length, "n")
    reader.body.append(
        Assign(target := ex.variable("n", (min(max(length.low, 0), most), min(length.high, most))), length)
    )
    reader.definitions[target] = length
    return target


def given(reader: Reader, shape: object) -> Places:
    """The lengths of a shape that the user wrote."""
    lengths = []
    for size in shape if isinstance(shape, tuple | list) else [shape]:
        if (length := reader.named(arithmetic.integer(reader, size))).high < 0:
            raise Refusal("An array cannot have a size below 0.", "Give it a size of 1 or more.")
        reader.check(ex.less(-1, length), "a size of an array is negative")
        if length.high >= LONGEST:
            fix(reader, Number(length))
            raise Refusal(
                "This array's size depends on data, and has no bound.",
                "Make it as large as it may need to be.",
            )
        lengths.append(at_most(reader, length, length.high))
    return tuple(lengths)


def fix(reader: Reader, *values: object) -> None:
    """If `values` come of scalar arguments, has the source read again with those as the constants of the example."""
    nodes = [expanded(reader, value.node) for value in values if isinstance(value, Number)]
    if names := {reader.examples[node] for node in ex.in_order(nodes) if node in reader.examples}:
        raise NeedsConstants(names)


def constant(reader: Reader, value: object, what: str) -> int:
    fix(reader, value)
    if not hasattr(known := constant_of(value), "__index__"):
        raise Refusal(f"{what} must be a constant integer.", "Write the number, or work it out from shapes.")
    return operator.index(known)


def axis_of(reader: Reader, axis: object, rank: int) -> int:
    if not -rank <= (number := constant(reader, axis, "An axis")) < rank:
        raise Refusal(
            f"An array of {rank} axes has no axis {number}.", f"Use one from {-rank} to {rank - 1}."
        )
    return number % rank


def axes_of(reader: Reader, axis: object, rank: int) -> list[int]:
    """None stands for all."""
    axes = range(rank) if axis is None else axis if isinstance(axis, tuple | list) else [axis]
    if len(set(found := [axis_of(reader, each, rank) for each in axes])) < len(found):
        raise Refusal("An axis is named twice.", "Name each once.")
    return found


def range_length(reader: Reader, first: Node, stop: Node, step: Node) -> Node:
    if not step.is_const:
        steps = operators.divided(ex.sub(first, stop), step, remainder=False)
        return reader.named(ex.select(ex.less(steps, 0), ex.sub(0, steps), 0))
    reach = reader.difference(stop, first) if step.low >= 0 else reader.difference(first, stop)
    count = operators.divided(
        ex.add(reach, abs(step.low or 1) - 1), ex.const(abs(step.low or 1)), remainder=False
    )
    return reader.named(ex.select(ex.less(count, 0), 0, count))


def are_equal(reader: Reader, a: Node, b: Node) -> bool:
    """Whether two lengths are sure to be equal."""
    a, b = (expanded(reader, each) for each in (a, b))
    return any({a, b} <= group for group in reader.equal_lengths) or ex.gap(ex.affine(a), ex.affine(b)) == 0


def agreed(reader: Reader, a: Node, b: Node, problem: str, fix: str = "Make them the same.") -> Node:
    """One length for two that must be equal. Registers that break this on every path are refused as a job starts."""
    if not are_equal(reader, a, b):
        if not (equal := ex.equal(a, b)).high:
            raise Refusal(problem, fix)
        first, second = (expr_of(reader, each) for each in (a, b))
        if first is None or second is None or any(join.arrivals for join in reader.open_joins):
            reader.check(equal, "the shapes differ")
        else:
            for value, limit in ((first, second), (second, first)):
                reader.checks.append(
                    Check(value, limit, f"{reader.line}: the size {value}", f"It must equal {limit}.")
                )
            pair = {expanded(reader, a), expanded(reader, b)}
            reader.equal_lengths.append(
                pair.union(*(group for group in reader.equal_lengths if group & pair))
            )
    return b if (b.high - b.low) < (a.high - a.low) and b.is_const else a


def _spread(reader: Reader, length: Node, other: Node, problem: str, fix: str) -> Node:
    """One length, for `other` and for a `length` that stretches to it if it cannot be over 1."""
    if length.high != 1:
        return agreed(reader, other, length, problem, fix)
    reader.check(ex.or_(length, ex.equal(other, 0)), "the shapes differ")
    return other


def broadcast(reader: Reader, shapes: Sequence[Places]) -> Places:
    """NumPy's rule. Only a length that is known not to be over 1 stretches."""
    problem = f"Shapes {' and '.join(map(shown, shapes))} cannot be broadcast together."
    lengths = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        own = [shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] is not ex.TRUE]
        lengths.append(
            functools.reduce(
                lambda a, b: _spread(reader, b, a, problem, "Slice one, or add an axis with None."),
                sorted(own, key=lambda length: length.high == 1) or [ex.TRUE],
            )
        )
    return tuple(lengths)


def stretched(reader: Reader, source: Places, target: Places) -> Places:
    """Checks that an array can be stored in, or broadcast to, a shape. Gives that shape's lengths."""
    problem, spare = (
        f"A shape of {shown(source)} is stored in one of {shown(target)}.",
        len(source) - len(target),
    )
    if any(length is not ex.TRUE for length in source[: max(spare, 0)]):
        raise Refusal(problem, "Make the two the same.")
    pairs = zip(target, (ex.TRUE,) * -spare + source[max(spare, 0) :], strict=True)
    return tuple(_spread(reader, other, own, problem, "Make the two the same.") for own, other in pairs)
