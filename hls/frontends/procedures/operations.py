"""What an operator, an attribute or a subscript does, by what its operands are: constants, numbers or arrays."""

import ast
import difflib
import operator

import numpy as np

from tilewright.hls.frontends.procedures import (
    arithmetic,
    arrays,
    constants,
    iteration,
    kinds,
    subscripts,
)
from tilewright.hls.frontends.procedures.calls import call
from tilewright.hls.frontends.procedures.kinds import (
    Either,
    Number,
    constant_of,
    is_number,
    is_numpy,
    kinds_of,
)
from tilewright.hls.frontends.procedures.numpy_functions import elements, table
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import (
    Masked,
    Meaning,
    Method,
    element_kind_of,
    is_known,
    is_record,
)
from tilewright.hls.frontends.procedures.views import View
from tilewright.hls.ir import expressions as ex

_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor",
    ast.MatMult: "matmul", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.Is: "is_", ast.IsNot: "is_not",
}  # fmt: skip


def note_operands(reader: Reader, tree: ast.AST) -> None:
    """Notes, for the message of an overflow, which operands in `tree` are NumPy's and would need `int()`."""

    def operands(part: ast.AST) -> list[ast.AST]:
        match part:
            case ast.Subscript() | ast.Call(func=ast.Attribute(attr="max" | "min" | "sum")):
                return [part]
            case ast.Name() if is_number(value := reader.names.get(part.id)):
                return [part] * any(map(is_numpy, kinds_of(value)))
            case ast.AugAssign():
                # A name that started as a Python integer stays one when its operands are.
                before = reader.names.get(part.target.id) if isinstance(part.target, ast.Name) else None
                exact = is_number(before) and not all(map(is_numpy, kinds_of(before)))
                found = operands(part.value)
                return found if exact and found else [*operands(part.target), *found]
            case ast.Call(func=ast.Name(id="int")) | ast.Compare():
                return []
        return [each for child in ast.iter_child_nodes(part) for each in operands(child)]

    texts = [f"int({text})" for text in dict.fromkeys(map(ast.unparse, operands(tree)))]
    reader.operands = " and ".join(texts) if len(texts) < 3 else f"{texts[0]}, {texts[1]} and so on"


def binary(reader: Reader, tree: ast.BinOp | ast.AugAssign, left: Meaning, right: Meaning) -> Meaning:
    name, known = _OPERATORS[type(tree.op)], constant_of([left, right])
    if (
        isinstance(left, tuple | list)
        and not isinstance(right, View | np.ndarray)
        and (name == "add" or (name == "mul" and is_known(known[1])))
    ):
        return constants.in_python(
            reader, getattr(operator, name), left, right if name == "add" else known[1]
        )
    if is_number(left) and is_number(right):
        # Dividing by zero, or overflowing a table's element, must be a fault, so Python does not work those out.
        by_zero = name in ("floordiv", "mod", "truediv") and is_known(right) and not right
        known = [] if by_zero else [left, right]
    if known and is_known(known):
        result = constants.computed(reader, getattr(operator, name), *known)
        if not table.is_large(result):
            return result
    note_operands(reader, tree)
    return table.operate(reader, name, left, right)


def updated(reader: Reader, tree: ast.AugAssign, before: Meaning, operand: Meaning) -> Meaning:
    """The value that `before += operand` stores. An array keeps its dtype, which must be of no lower kind."""
    result = binary(reader, tree, before, operand)
    if isinstance(before, View | Masked) and isinstance(result, View | Masked):
        elements.check_cast(element_kind_of(result), element_kind_of(before))
    return result


def unary(reader: Reader, tree: ast.UnaryOp, value: Meaning) -> Meaning:
    if isinstance(tree.op, ast.Not):
        return Number(ex.inverse(arithmetic.truth(reader, value)), bool)
    if is_known(value):
        return constants.computed(reader, getattr(operator, _OPERATORS[type(tree.op)]), value)
    note_operands(reader, tree)
    return table.operate(reader, _OPERATORS[type(tree.op)], value)


def compared(reader: Reader, op: ast.cmpop, left: Meaning, right: Meaning) -> Meaning:
    if isinstance(op, ast.In | ast.NotIn):
        whole = is_number(left) and all(issubclass(kind, int | np.integer) for kind in kinds_of(left))
        if isinstance(right, range) and right.step == 1 and whole:
            found = ex.fits(arithmetic.integer(reader, left), (right.start, right.stop - 1))
        elif isinstance(right, str | bytes) and isinstance(left, str | bytes):
            found = ex.const(constants.in_python(reader, operator.contains, right, left))
        else:
            matches = (compared(reader, ast.Eq(), left, item) for item in iteration.listed(reader, right))
            found = kinds.any_flag(arithmetic.truth(reader, each) for each in matches)
        return Number(found if isinstance(op, ast.In) else ex.inverse(found), bool)
    function, known = getattr(operator, _OPERATORS[type(op)]), constant_of([left, right])
    if isinstance(op, ast.Is | ast.IsNot):
        if is_known([left, right]) or left is None or right is None:
            return function(left, right)
        raise Refusal("`is` compares objects, which hardware does not have.", "Write ==.")
    if is_known(known):
        return constants.computed(reader, function, *known)
    return table.operate(reader, function.__name__, left, right)


def attribute(reader: Reader, owner: Meaning, name: str) -> Meaning:
    if isinstance(owner, list | dict) and name in constants.READING and is_known(owner):
        return getattr(owner, name)
    if isinstance(owner, list | dict) or (isinstance(owner, View) and owner.buffer.is_list):
        what = "dict" if isinstance(owner, dict) else "list"
        raise Refusal(f"A {what} cannot change or grow.", "Use an array of a fixed size, and a count.")
    if isinstance(owner, np.ndarray) and name in ("copy", "fill", "astype"):
        owner = arrays.as_view(reader, owner)
    is_users = (is_record(owner) and not kinds.is_scalar(owner)) or hasattr(owner, "_fields")
    if is_users or is_known(known := constant_of(owner)):
        getter = constants.getter_of(owner := owner if is_users else known, name)
        return call(reader, getter, [], {}) if getter else constants.in_python(reader, getattr, owner, name)
    if (
        kinds.is_scalar(owner)
        or isinstance(owner, Masked)
        or (isinstance(owner, View) and is_numpy(owner.kind))
    ):
        pythons = kinds.is_scalar(owner) and not all(map(is_numpy, kinds.scalar_kinds(owner)))
        if not pythons or name in ("real", "imag", "conjugate"):
            if name in table.ATTRIBUTES:
                return table.ATTRIBUTES[name](reader, owner)
            if name in table.METHODS:
                return Method(owner, name)
    known_names = difflib.get_close_matches(name, [*table.ATTRIBUTES, *table.METHODS], 1)
    raise Refusal(
        f"There is no .{name} in a procedure.",
        "".join(f"There is .{each}. " for each in known_names if each != name)
        + "docs/numpy.md lists what there is, or write a loop.",
    )


def subscript(reader: Reader, owner: Meaning, key: Meaning) -> Meaning:
    if isinstance(owner, View | np.ndarray):
        return subscripts.fetched(reader, subscripts.subscripted(reader, arrays.as_view(reader, owner), key))
    if isinstance(owner, Masked):
        raise owner.refusal
    if isinstance(owner, Number | Either):
        raise Refusal("A number has no elements.", "Take bits with >> and &.")
    if is_known(known := constant_of(key)):
        if getter := constants.method_of(owner, "__getitem__"):
            return call(reader, getter, [owner, key], {})
        return constants.in_python(reader, operator.getitem, owner, known)
    if isinstance(owner, tuple | list | bytes | range) and owner:
        return arrays.picked(reader, list(owner) if isinstance(owner, bytes | range) else owner, key)
    raise Refusal(f"Data cannot be a subscript of a {type(owner).__name__}.", "Use an array.")
