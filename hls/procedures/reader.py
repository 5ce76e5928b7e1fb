"""Reads a whole function into a `Program`, from its arguments to its outputs."""

from __future__ import annotations

from collections.abc import Mapping

from tilewright.hls.procedures.program import Array, Program, variable
from tilewright.hls.procedures.statements import Statements
from tilewright.hls.procedures.terms import Fit, const, make
from tilewright.hls.procedures.values import Number, is_number
from tilewright.hls.procedures.views import View
from tilewright.hls.source import definition
from tilewright.hls.symbolic import Function, Traceable, by_name
from tilewright.hls.types import Signed, Type


class Reader(Statements):
    def __init__(self, function: Function, unrolls: Mapping[str, int]) -> None:
        super().__init__(definition(function))
        self.names, self.roms, self.open_joins, self.unrolls = {}, {}, [], unrolls
        self.made = []
        self.calls = []

    def program(self, function: Function, types: Mapping[str, Type], returns: Traceable) -> Program:
        given: dict[str, Traceable] = {}
        for name, type in types.items():
            if type.dims:
                given[name] = self.new_array(type.dims, type.scalar, name)
                given[name].array.is_input = True
            else:
                given[name] = Number(variable(name, (type.low, type.high), type if type.is_float else None))
        result = self.inlined(function, [], given)
        if result is None or not self.reached:
            raise self.refuse(
                f"{function.__name__} gives no result.", "Return an array, a number or a dict of them."
            )
        outputs: dict[str, Array] = {}
        for name, value in by_name(result).items():
            declared = by_name(returns).get(name)
            if is_number(value):
                term = self.number(value).term
                type = declared if isinstance(declared, Type) else term.format or Signed(64)
                fitted = (
                    term
                    if term.format or type is declared
                    else make("fit", term, detail=Fit(type, f"{self.line}: {name}", whole=True))
                )
                self.write(view := self.new_array((), type, name), Number(fitted))
            else:
                view = self.as_view(value) if isinstance(value, View) else self._array(value)
                type = declared.scalar if isinstance(declared, Type) else view.array.type
                if const(0) in view.lengths:
                    raise self.refuse(f"{name} has no elements.", "Return at least one.")
                if not all(length.is_const for length in view.lengths):
                    raise self.refuse(
                        f"The shape of {name} depends on data.", "Return the whole array, and a count."
                    )
                if (
                    not view.is_whole
                    or view.array.contents is not None
                    or view.array in outputs.values()
                    or type != view.array.type
                ):
                    view = self.copied(view, type)
            outputs[name] = view.array
        arguments = {name: value.term for name, value in given.items() if isinstance(value, Number)}
        return Program(
            self.body, [v.array for v in given.values() if isinstance(v, View)], arguments, outputs
        )
