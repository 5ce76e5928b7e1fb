"""Reads a whole function into a `Program`, from its arguments to its outputs."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping

import numpy as np

from tilewright.hls.frontends.procedures.branches import structured
from tilewright.hls.frontends.procedures.kinds import (
    Kind,
    Number,
    is_number,
    is_numpy,
    kinds_of,
    options_of,
    type_of,
)
from tilewright.hls.frontends.procedures.statements import StatementReader
from tilewright.hls.frontends.procedures.views import UserArray, View, leaves
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import (
    Load,
    Program,
    Store,
    outgrew,
    walk,
)
from tilewright.hls.values.ieee import value_dtype
from tilewright.hls.values.source import definition
from tilewright.hls.values.symbolic import Function, Traceable, by_name
from tilewright.hls.values.types import Float64, Signed, Type, Unsigned


def read(
    function: Function, signature: inspect.Signature, returns: Traceable, unrolls: Mapping[str, int]
) -> Program:
    """`signature` has the type of each argument, and `returns` those of the results that are annotated."""
    list_kinds: list[tuple[Kind, bool]] = [(int, False)]
    while True:
        known = len(list_kinds)
        program = Reader(function, unrolls, list_kinds).program(function, signature, returns)
        if len(list_kinds) == known:
            return program


class Reader(StatementReader):
    def __init__(
        self, function: Function, unrolls: Mapping[str, int], list_kinds: list[tuple[Kind, bool]]
    ) -> None:
        super().__init__(definition(inspect.unwrap(function)))
        self.names, self.roms, self.open_joins, self.unrolls = {}, {}, [], unrolls
        self.made, self.calls, self.slots, self.list_kinds = [], [], {}, list_kinds

    def program(self, function: Function, signature: inspect.Signature, returns: Traceable) -> Program:
        given = {name: self._input(name, each.annotation) for name, each in signature.parameters.items()}
        call = inspect.BoundArguments(signature, given)
        result = self.inlined(function, list(call.args), call.kwargs)
        if result is None or not self.reached:
            raise self.refuse(
                f"{function.__name__} gives no result.", "Return an array, a number or a dict of them."
            )
        inputs = [value.array for value in given.values() if isinstance(value, View)]
        self._narrow(inputs)
        self.line = self.returned or self.line
        outputs: dict[str, UserArray] = {}
        for name, value in by_name(result).items():
            declared = by_name(returns).get(name)
            type = declared.scalar if isinstance(declared, Type) else None
            if is_number(value):
                outputs[name] = self._scalar_output(name, value, type)
            else:
                outputs[name] = self._array_output(name, value, type, taken=list(outputs.values()))
        arguments = {name: value.term for name, value in given.items() if isinstance(value, Number)}
        return Program(structured(self.body), [*inputs], arguments, {**outputs})

    def _input(self, name: str, type: Type) -> Traceable:
        """An array has the dtype that holds it in memory, and a register of integers is a Python integer."""
        kind = value_dtype(type).type
        if not type.dims:
            format = type if type.is_float else None
            return Number(ex.variable(name, (type.low, type.high), format), kind if format else int)
        view = self.new_array(type.dims, kind, name)
        view.array.loaded_as = type.scalar
        return view

    def _narrow(self, inputs: list[UserArray]) -> None:
        """An input that is never stored to needs only the bits of its port."""
        stored = {statement.buffer for statement in walk(self.body) if isinstance(statement, Store)}
        for array in (array for array in inputs if array not in stored):
            array.type = array.loaded_as or array.type
        for load in (statement for statement in walk(self.body) if isinstance(statement, Load)):
            if load.buffer in inputs:
                load.target.low, load.target.high = load.buffer.range

    def _scalar_output(self, name: str, value: Traceable, declared: Type | None) -> UserArray:
        type = declared or self._holding(name, value)
        if type.is_float:
            term = self.term_by_kind(lambda number: self.as_float(number, type), value)
        else:

            def whole(number: Number) -> Traceable:
                if is_numpy(number.kind) and type_of(number.kind) == declared:
                    return number.word
                term = self.named(
                    self.integer(number if number.term.format else Number(self.seen(number).word))
                )
                self.check(ex.fits(term, type), outgrew(name, type))
                return term

            term = ex.wrap(self.term_by_kind(whole, value), type)
        array = self.new_array((), value_dtype(type).type, name, type).array
        self.body.append(Store(array, (), self.line, term))
        return array

    def _holding(self, name: str, value: Traceable) -> Type:
        """The type of an output that is not annotated. It holds the number exactly, whichever kind that has."""
        numbers = [number for _, number in options_of(value)]
        floats = [
            n for n in numbers if n.term.format and not (n.term.is_const and not math.isfinite(n.term.value))
        ]
        if not floats and not all(n.term.format for n in numbers):
            return Unsigned(64) if np.uint64 in kinds_of(value) else Signed(64)
        formats = [format for n in numbers if is_numpy(n.kind) and (format := n.term.format)]
        widest = max(formats, key=lambda format: format.width, default=Float64)

        def is_held(number: Number) -> bool:
            if number.term.is_const:
                known = number.term.value
                return known != known or ex.const(known, widest).value == known
            return bool(number.term.format and number.term.format.width <= widest.width)

        if all(map(is_held, numbers)):
            return widest

        def exact(number: Number) -> Number:
            if not number.term.format:
                self.check(ex.fits(self.seen(number).term, Signed(54)), outgrew(name, Float64))
            return number

        self.by_kind(exact, value)
        return Float64

    def _array_output(
        self, name: str, value: Traceable, declared: Type | None, taken: list[UserArray]
    ) -> UserArray:
        if not isinstance(value, View):
            # A list of integers is returned as 64-bit words, whatever their kinds.
            numbers = (
                [leaf for leaf in leaves(value) if is_number(leaf)] if isinstance(value, tuple | list) else []
            )
            kinds = {kind for number in numbers for kind in kinds_of(number)}
            if numbers and len(numbers) == len(leaves(value)) and not kinds <= {bool, np.bool_}:
                types = {self._holding(name, number) for number in numbers}
                if len(types) == 1:
                    value = self._array(value, value_dtype(types.pop()))
        view = value if isinstance(value, View) else self._array(value)
        if ex.const(0) in view.lengths:
            raise self.refuse(f"{name} has no elements.", "Return at least one.")
        if not all(length.is_const for length in view.lengths):
            raise self.refuse(f"The shape of {name} depends on data.", "Return the whole array, and a count.")
        own = (
            Signed(64) if view.array.is_list else type_of(view.array.kind) if view.others else view.array.type
        )
        type = declared or own
        if own.is_float and not type.is_float:
            raise self.refuse(
                f"{name} holds floats, and is annotated as {type}.", "Convert it with .astype()."
            )
        if (
            view.is_whole
            and view.array.contents is None
            and view.array not in taken
            and type == view.array.type
        ):
            return view.array
        array = self.new_array(view.shape, value_dtype(type).type, name, type).array
        self._copy(View.of(array), view, exact=True)
        return array
