"""Builds the expressions of a program. Equal expressions are one node, and what their ranges decide is folded."""

import contextlib
import functools
import gc
import weakref
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

import numpy as np

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Constant, Node, Operation, Range, bounded, is_shift
from tilewright.hls.values.expr import Expr
from tilewright.hls.values.ieee import to_bits
from tilewright.hls.values.types import Type

Operand = Node | int
UNBOUNDED = (-(1 << 128), 1 << 128)
"""The range of a variable that goes round a loop, until its true range is found. Its value may lie outside."""

_interned = weakref.WeakValueDictionary[Hashable, Node]()


@contextlib.contextmanager
def repeatable() -> Iterator[None]:
    """Holds off the garbage collector, for whatever compiles a program.

    A node that is garbage but not yet collected is found again, with its old serial. So the order of nodes, and with
    it the Verilog, would depend on when the collector last ran.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def intern(node: Node) -> Node:
    if (known := _interned.setdefault(node.op.key(node.args), node)) is node and _is_shared(node):
        node.serial = _serial_by_content(node)
    return known


def _is_shared(node: Node) -> bool:
    """Whether it is made of constants and registers alone, so that another design may have made it first."""
    is_leaf = isinstance(node.op, Constant | ops.RegisterValue)
    return all(arg.serial < 0 for arg in node.args) if node.args else is_leaf


def _serial_by_content(node: Node) -> int:
    """A negative one, whose order does not depend on what was built before. The low 64 bits only keep it unique."""
    depth = max((arg.serial >> 96 for arg in node.args), default=-(1 << 31)) + 1
    name = node.op.expr if isinstance(node.op, ops.RegisterValue) else node.op.kind
    content = f"{name} {node.low:x} {node.high:x} {[arg.serial >> 64 for arg in node.args]}"
    return depth << 96 | zlib.crc32(content.encode()) << 64 | node.serial % (1 << 64)


def variable(name: str, span: Range, format: Type | None = None) -> Node:
    return Node(ops.Variable(name), (), *((0, format.high) if format else span), format=format)


def is_variable(node: Node) -> bool:
    return isinstance(node.op, ops.Variable)


def fresh(node: Node) -> Node:
    """Another variable with the same name and range."""
    return node.on(())


def const(value: float, format: Type | None = None) -> Node:
    if format is None:
        return intern(Node(Constant(int(value)), (), int(value), int(value)))
    bits = int(to_bits(np.array(float(value)), format))
    return intern(Node(ops.FloatConstant(bits, format), (), bits, bits, format=format))


TRUE, FALSE = const(1), const(0)


def of_size(size: int | Expr) -> Node:
    """A number, or an expression of registers, which holds still for a whole job."""
    if isinstance(size, int) or size.low == size.high:
        return const(size if isinstance(size, int) else size.low)
    return intern(Node(ops.RegisterValue(size), (), size.low, size.high))


def make(op: Operation, *operands: Operand) -> Node:
    args = [each if isinstance(each, Node) else const(each) for each in operands]
    if op.commutative and max(arg.serial for arg in args) < 0:
        args.sort(key=lambda arg: arg.serial)
    if op.commutative and args[0].is_const:
        args.reverse()
    format = op.format_of(args)
    if all(arg.is_const for arg in args) and not isinstance(op, ops.Select):
        return const(op.compute([arg.value for arg in args]), format)
    if isinstance(op, ops.Test) and any(arg.high - arg.low >= UNBOUNDED[1] for arg in args):
        return intern(Node(op, args, 0, 1))
    node = op.fold(args, None) or (Node(op, args, 0, 1) if format else bounded(op, args, None))
    if node in args:
        return node
    if format:
        return intern(Node(node.op, node.args, 0, format.high, format=format))
    return _simpler(node) or intern(node)


def _simpler(node: Node) -> Node | None:
    """Rules that look through an argument. A kernel has `simplify` for that, which sees its whole graph."""
    op, first, last = node.op, *(node.args[:1] + node.args[-1:] or (node, node))
    if isinstance(op, ops.Select) and node.args[1].is_const and node.range == (0, 1) and last.is_const:
        return inverse(first) if last.low else first
    if isinstance(op, ops.Bits) and isinstance(first.op, ops.Bits) and first.op.to.width >= op.to.width:
        return make(op, first.args[0])
    if isinstance(op, ops.Equal) and first.is_flag and last.is_const:
        return first if last.low else inverse(first)
    if op == ops.XOR == first.op and last.is_const and first.args[1].is_const:
        return xor(first.args[0], first.args[1].low ^ last.low)
    if isinstance(op, ops.Linear) and op.factors == (1,) and isinstance(inner := first.op, ops.Linear):
        if len(inner.factors) == 1 and is_shift(inner.factors[0]):
            return make(ops.Linear(inner.factors, inner.offset + op.offset), *first.args)
    return None


def _binary(op: Operation) -> Callable[[Operand, Operand], Node]:
    return lambda a, b: make(op, a, b)


add, sub, mul = map(_binary, (ops.Linear((1, 1)), ops.Linear((1, -1)), ops.Mul()))
and_, or_, xor = map(_binary, (ops.AND, ops.OR, ops.XOR))
shl, shr, less, equal = map(_binary, (ops.Shift(up=True), ops.Shift(up=False), ops.Less(), ops.Equal()))


def select(flag: Operand, yes: Operand, no: Operand) -> Node:
    return make(ops.Select(), flag, yes, no)


def wrap(node: Operand, to: Type) -> Node:
    return make(ops.Bits(to), node)


def signed(node: Node, *, flips: bool) -> Node:
    """A float with its sign flipped, or else cleared."""
    return make(ops.Sign(node.type, flips), node)


def inverse(flag: Node) -> Node:
    return xor(flag, 1)


def inverted(flag: Node) -> Node | None:
    """The flag that `flag` is the inverse of, if it is written so."""
    return flag.args[0] if flag.op == ops.XOR and flag.args[1] is TRUE and flag.is_flag else None


def fits(node: Node, limits: Type | Range) -> Node:
    low, high = (limits.low, limits.high) if isinstance(limits, Type) else limits
    return and_(less(low - 1, node), less(node, high + 1))


def narrowed(node: Node, low: int, high: int) -> Node:
    """`node`, in as few bits as a value that is known to lie in a range needs."""
    return node if node.format else const(low) if low == high else wrap(node, Type.holding(low, high))


def in_order(roots: Iterable[Node]) -> list[Node]:
    """`roots` and all that they are made of, each after its arguments."""
    found, pending = set(), list(roots)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += node.args
    return sorted(found, key=lambda node: node.serial)


def substitute(node: Node, leaf: Callable[[Node], Node]) -> Node:
    """`node`, with `leaf(variable)` in place of each of its variables.

    What stands for a variable may have a wider range. An operator or a shift still gets no more bits than it had.
    """
    copies: dict[Node, Node] = {}
    for part in in_order([node]):
        args = [copies[arg] for arg in part.args]
        changed = any(new is not old for new, old in zip(args, part.args, strict=True))
        if changed and isinstance(part.op, ops.Apply | ops.Shift | ops.Funnel):
            args = [narrowed(new, *old.range) for new, old in zip(args, part.args, strict=True)]
        copies[part] = make(part.op, *args) if changed else leaf(part) if is_variable(part) else part
    return copies[node]


def renamed(node: Node, names: Mapping[Node, Node]) -> Node:
    return substitute(node, lambda each: names.get(each, each))


Affine = dict[Node | None, int]
"""A sum of nodes, each times its factor. The constant is the factor of None."""


def affine(node: Node, through: Callable[[Node], Node | None] = lambda _: None) -> Affine:
    """`node` as a sum. `through` may give an equal node to look at in another's place."""
    known: dict[Node, Affine] = {}
    pending = [node]
    while pending:
        part = pending[-1]
        if isinstance(part.op, ops.Linear):
            terms, offset = part.op.terms(part.args), part.op.offset
        else:
            terms, offset = [(inner, 1)] if (inner := through(part)) else [], 0
        if missing := [arg for arg, _ in terms if arg not in known]:
            pending += missing
            continue
        found: Affine = {None: offset} if terms else {None: part.low} if part.is_const else {part: 1}
        for arg, factor in terms:
            found = plus(found, known[arg], factor)
        known[pending.pop()] = plus(found, {})
    return known[node]


def plus(a: Affine, b: Affine, factor: int = 1) -> Affine:
    return {key: total for key in a | b if (total := a.get(key, 0) + factor * b.get(key, 0))}


def total(terms: Affine) -> Node:
    """The node that `affine` gives this sum for."""
    parts = [mul(node, factor) for node, factor in terms.items() if node]
    return add(functools.reduce(add, parts, FALSE), terms.get(None, 0))


def gap(a: Affine, b: Affine) -> int | None:
    """`a - b`, if that is a constant."""
    rest = plus(a, b, -1)
    return rest.get(None, 0) if rest.keys() <= {None} else None
