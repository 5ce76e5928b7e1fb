"""Reads a whole function into a `Program`, from its arguments to its outputs."""

import functools
import inspect
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tilewright.errors import CompileError
from tilewright.hls.frontends.procedures import (
    arithmetic,
    arrays,
    inlining,
    kinds,
    reshaping,
    sizes,
    statements,
    tokens,
)
from tilewright.hls.frontends.procedures.branches import structured
from tilewright.hls.frontends.procedures.kinds import Kind, Number
from tilewright.hls.frontends.procedures.refusals import Consequence, NeedsConstants, NeedsCopy, Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Meaning, Names, Tokens, leaves
from tilewright.hls.frontends.procedures.views import UserBuffer, View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Body, Buffer, Load, Program, Role, Store, outgrew, walk
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.expr import Check, Expr, as_expr
from tilewright.hls.values.ieee import value_dtype
from tilewright.hls.values.source import Line, definition, mistake
from tilewright.hls.values.symbolic import Function, by_name
from tilewright.hls.values.types import Float64, Signed, Type, Unsigned


class Argument(NamedTuple):
    """What a procedure is given. An array has a shape, whose sizes may be registers, and a scalar is a register."""

    type: Type
    """Of one real number, in memory or in the register."""
    kind: Kind
    """What Python sees: one of NumPy's types, perhaps a complex one, or for a scalar `bool`, `int` or `float`."""
    shape: tuple[int | Expr, ...] = ()
    example: int | None = None
    """The value that an integer is fixed at, if it turns out to decide a shape."""
    is_stream: bool = False
    """Whether it is an iterator over such values."""

    @classmethod
    def of(cls, type: Type) -> "Argument":
        """An array has the dtype that holds it in memory, and a register of integers is a Python integer."""
        return cls(type.scalar, value_dtype(type).type if type.dims or type.is_float else int, type.dims)


def read(
    function: Function,
    signature: inspect.Signature,
    returns: object,
    unrolls: Mapping[str, int],
    *,
    plain: bool = False,
    constants: Mapping[str, object] | None = None,
) -> Program:
    """`signature` has a `Type` or an `Argument` for each parameter, and `returns` the annotated results' types.

    A `plain` function, or one that returns nothing, changes its arrays in place. Any other works on copies.
    `constants` are the values of the arguments that are fixed.
    """
    list_kinds: list[tuple[Kind, bool]] = [(int, False)]
    copied, fixed = set[object](), set[str]()
    # The source is read again for each kind that a list turns out to hold, and for what the two exceptions ask.
    while True:
        known = len(list_kinds)
        reader = Reader(definition(inspect.unwrap(function)), statements.block, unrolls, list_kinds, copied)
        try:
            program = _program(reader, function, signature, returns, plain, fixed, constants or {})
        except NeedsCopy as need:
            copied.add(need.maker)
        except NeedsConstants as need:
            fixed |= need.names
        except Refusal as refusal:
            raise _refusal(
                reader.refused | ({} if isinstance(refusal, Consequence) else {reader.line: refusal})
            ) from None
        else:
            if len(list_kinds) == known:
                return program


def _refusal(refused: dict[Line, Refusal]) -> CompileError:
    """One error that names every line."""
    first, *others = (mistake(each.problem, each.fix, line) for line, each in refused.items())
    return CompileError("\n\n".join(map(str, (first, *others)))) if others else first


def _program(
    reader: Reader,
    function: Function,
    signature: inspect.Signature,
    returns: object,
    plain: bool,
    fixed: set[str],
    constants: Mapping[str, object],
) -> Program:
    arguments = {
        name: Argument.of(p.annotation) if isinstance(p.annotation, Type) else p.annotation
        for name, p in signature.parameters.items()
    }
    given: Names = {
        name: constants[name] if name in constants else _input(reader, name, each)
        for name, each in arguments.items()
    }
    registers = {name: value.node for name, value in given.items() if isinstance(value, Number)}
    reader.examples = {registers[name]: name for name, each in arguments.items() if each.example is not None}
    for name in sorted(fixed):
        example = arguments[name].example or 0
        cause = f"{name} decides a shape, so it must stay {example}. Build again for another value"
        reader.check(ex.equal(registers[name], example), cause)
        given[name] = arguments[name].kind(example)
    call = inspect.BoundArguments(signature, given)
    heads, yielded = (
        [value.head for value in given.values() if isinstance(value, Tokens)],
        dict[str, Buffer](),
    )
    if heads:
        reader.give, reader.delegates = functools.partial(_give, reader, yielded, by_name(returns)), True
    result = inlining.inlined(reader, function, list(call.args), call.kwargs)
    if reader.refused:
        raise Consequence("", "")
    if heads:
        if result is not None or not yielded:
            raise Refusal(
                f"{function.__name__} must give its results with `yield`.", "Yield each, and return nothing."
            )
        return reshaping.flattened(
            reader, Program(structured(reader.body), heads, registers, yielded, prints=reader.prints)
        )
    inputs: list[Buffer] = [value.buffer for value in given.values() if isinstance(value, View)]
    stored = {
        statement.buffer.root if isinstance(statement.buffer, UserBuffer) else None
        for statement in walk(reader.body)
        if isinstance(statement, Store)
    }
    outputs: dict[str, Buffer] = {
        each.name: each for each in inputs if each in stored and (plain or result is None)
    }
    in_place = frozenset(outputs)
    if (result is None and not outputs) or not reader.reached:
        raise Refusal(
            f"{function.__name__} gives no result.",
            "Return an array, a number or a dict of them, or change an argument.",
        )
    _narrow(reader.body, [each for each in inputs if each not in stored])
    reader.line = reader.returned or reader.line
    for name, value in ({} if result is None else by_name(result)).items():
        if name in in_place:
            if value == given[name]:
                continue
            raise Refusal(
                f"The result {name} has the name of an argument that is changed in place.",
                "Return a dict with another key, or rename the argument.",
            )
        declared = by_name(returns).get(name)
        type = declared.scalar if isinstance(declared, Type) else None
        if kinds.is_number(value := arrays.read(reader, value) if isinstance(value, View) else value):
            outputs[name] = _scalar_output(reader, name, value, type)
        else:
            outputs[name] = _array_output(reader, name, value, type, taken=list(outputs.values()))
    program = Program(
        structured(reader.body), inputs, registers, outputs, in_place, tuple(reader.checks), reader.prints
    )
    return reshaping.flattened(reader, replace(program, fixed=frozenset(fixed)))


def _input(reader: Reader, name: str, argument: Argument) -> Number | View | Tokens:
    type, kind, shape, *_ = argument
    if argument.is_stream:
        return tokens.opened(reader, name, replace(type, dims=shape), kind)  # type: ignore[arg-type]
    if not shape:
        return Number(ex.variable(name, (type.low, type.high), type if type.is_float else None), kind)
    buffer = arrays.buffer_of(reader, shape, kind, name)
    buffer.loaded_as = type
    return View.of(buffer)


def _narrow(body: Body, inputs: list[Buffer]) -> None:
    """An input that is never stored to needs only the bits of its port."""
    for buffer in inputs:
        buffer.type = buffer.loaded_as or buffer.type
    for load in walk(body):
        if isinstance(load, Load) and isinstance(load.buffer, UserBuffer) and load.buffer.root in inputs:
            load.target.low, load.target.high = load.buffer.root.range


def _give(reader: Reader, outputs: dict[str, Buffer], declared: Mapping[str, object], result: object) -> None:
    """Carries out a `yield`. The first one adds the `outputs`."""
    values = {
        name: arrays.read(reader, v) if isinstance(v, View) else v for name, v in by_name(result).items()
    }
    if not all(map(kinds.is_number, values.values())) or (outputs and values.keys() != outputs.keys()):
        raise Refusal(
            "Every `yield` gives one real number, or the same tuple or dict of them.",
            "For the elements of an array, write `yield from`.",
        )
    for name, value in values.items():
        if name not in outputs:
            type = own if isinstance(own := declared.get(name), Type) else _holding(reader, name, value)
            outputs[name] = tokens.stream_buffer(reader, name, type, Role.TAIL)
    words = {name: _word(reader, name, values[name], each.type) for name, each in outputs.items()}
    reader.body += [Store(outputs[name], tokens.PLACE, reader.line, word) for name, word in words.items()]


def _scalar_output(reader: Reader, name: str, value: object, declared: Type | None) -> Buffer:
    type = declared or _holding(reader, name, value)
    word, buffer = (
        _word(reader, name, value, type),
        arrays.new(reader, (), value_dtype(type).type, name, type).buffer,
    )
    reader.body.append(Store(buffer, (), reader.line, word))
    return buffer


def _word(reader: Reader, name: str, value: object, type: Type) -> Node:
    """A number as an output of `type`."""

    def held(number: Number) -> Node:
        if type.is_float:
            return reader.seen(number).rounded(type)
        if kinds.is_numpy(number.kind) and kinds.type_of(number.kind) == type:
            return number.word
        node = reader.named(arithmetic.integer_or_flag(reader, number))
        reader.check(ex.fits(node, type), outgrew(name, type))
        return node

    node = reader.node_by_kind(held, value)
    return node if type.is_float else ex.wrap(node, type)


def _holding(reader: Reader, name: str, value: object) -> Type:
    """The type of an output that is not annotated. It holds the number exactly, whichever kind that has."""
    numbers = [number for _, number in kinds.options_of(value)]
    floats = [number.node for number in numbers if number.node.format]
    if len(floats) < len(numbers) and all(node.is_const and not math.isfinite(node.value) for node in floats):
        return Unsigned(64) if np.uint64 in kinds.kinds_of(value) else Signed(64)
    formats = [format for n in numbers if kinds.is_numpy(n.kind) and (format := n.node.format)]
    widest = max(formats, key=lambda format: format.width, default=Float64)

    def is_held(node: Node) -> bool:
        if node.is_const:
            return node.value != node.value or ex.const(node.value, widest).value == node.value
        return bool(node.format and node.format.width <= widest.width)

    if all(is_held(number.node) for number in numbers):
        return widest

    def exact(number: Number) -> Number:
        if not number.node.format:
            reader.check(ex.fits(reader.seen(number).node, arithmetic.EXACT_IN_FLOAT), outgrew(name, Float64))
        return number

    reader.by_kind(exact, value)
    return Float64


def _array_output(
    reader: Reader, name: str, value: Meaning, declared: Type | None, taken: list[Buffer]
) -> Buffer:
    dtype, items = None, leaves(value)
    # A list of integers is returned as 64-bit words, whatever their kinds.
    if all(map(kinds.is_number, items)) and {k for n in items for k in kinds.kinds_of(n)} - set(kinds.FLAGS):
        types = {_holding(reader, name, number) for number in items}
        dtype = value_dtype(types.pop()) if len(types) == 1 else None
    view = value if isinstance(value, View) else arrays.array(reader, value, dtype)
    if not all(length.high for length in view.lengths):
        raise Refusal(f"{name} has no elements.", "Return at least one.")
    buffer, real = view.buffer, kinds.real_kind(view.kind)
    own = (
        arrays.LIST_ITEM
        if buffer.is_list
        else buffer.root.type
        if len(view.parts) == 1
        else kinds.type_of(real)
    )
    type = declared or own
    if own.is_float and not type.is_float:
        raise Refusal(f"{name} holds floats, and is annotated as {type}.", "Convert it with .astype().")
    if view.is_whole and buffer.contents is None and buffer not in taken and type == buffer.type:
        return buffer
    shape = [length.low if length.is_const else _output_size(reader, name, length) for length in view.lengths]
    output = arrays.buffer_of(
        reader, shape, view.kind if real is not view.kind else value_dtype(type).type, name, type
    )
    arrays.copy(reader, View.of(output, view.lengths), view, exact=True)
    return output


def _output_size(reader: Reader, name: str, length: Node) -> Expr:
    if (size := sizes.expr_of(reader, length)) is None:
        sizes.fix(reader, Number(length))
        raise Refusal(f"The shape of {name} depends on data.", "Return the whole array, and a count.")
    if size.low < 1:
        reader.checks.append(Check(as_expr(1), size, f"The least size of {name}", "Give larger arrays."))
    return size.at_least(1)
