"""Runs a program. All iterations of a `map` run at once, as one more axis of NumPy arrays.

A value is a Python number, or inside a map an array with an axis for each enclosing map, the innermost first. A mask
of the same kind says which of those iterations reach a statement.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form, ops
from tilewright.hls.ir.graph import Node, Numbers
from tilewright.hls.values.expr import as_expr
from tilewright.hls.values.ieee import value_dtype
from tilewright.hls.values.types import Words

MOST_AT_ONCE = 1 << 21
"""Iterations. A map that would make more runs one iteration after another."""
_NARROW = 62
"""The widest integers that are held in int64."""


class TooSlow(Exception):
    """Too little of a program runs at once."""


def interpret(
    program: form.Program,
    inputs: Mapping[str, Words],
    arguments: Mapping[str, Numbers],
    trips: Counter[Any] | None = None,
    is_worth_it: Callable[[int, int], bool] = lambda *_: True,
) -> dict[str, Words] | None:
    """The outputs, or None if an element was read, or is in an output, that was never written.

    `arguments` has each register's value. An assertion that fails raises `Faulted`. `trips` gets the iterations of each
    innermost `For`, by its counter, and how often each `Fill` ran. `is_worth_it` is given the statements carried out so
    far and the sum of those iterations, and may end the run with `TooSlow`.
    """
    run = _Interpreter(program, inputs, arguments, Counter() if trips is None else trips, is_worth_it)
    with np.errstate(all="ignore"):
        run.body(program.body, True)
    if not run.is_defined or not all(run.written[buffer].all() for buffer in program.outputs.values()):
        return None
    outputs = program.outputs.items()
    return {name: run.contents[each].astype(value_dtype(each.element_type)) for name, each in outputs}


def _dtype(node: Node) -> np.dtype:
    if node.format:
        return value_dtype(node.format)
    return np.dtype(np.int64 if node.signed_width <= _NARROW else object)


def _lane(buffer: form.Buffer) -> Node:
    return ex.make(ops.Lane(buffer.element_type, 0), buffer.element())


def _held(value: Numbers, node: Node) -> Numbers:
    """`value` as a value of `node`: a Python number, or an array of its dtype. A call gives a list of words."""
    if isinstance(value, list):
        return value
    if isinstance(value, np.ndarray) and value.ndim:
        return value.astype(_dtype(node), copy=False)
    return float(value) if node.format else int(value)


def _any(mask: Numbers) -> bool:
    return mask is True or (mask is not False and bool(mask.any()))


class _Interpreter:
    def __init__(
        self,
        program: form.Program,
        inputs: Mapping[str, Words],
        arguments: Mapping[str, Numbers],
        trips: Counter[Any],
        is_worth_it: Callable[[int, int], bool],
    ) -> None:
        self.arguments, self.trips, self.is_worth_it, self.statements = arguments, trips, is_worth_it, 0
        self.innermost = {loop for loop in form.loops_in(program.body) if not form.loops_in(loop.body)}
        self.values = {node: arguments[name] for name, node in program.arguments.items()}
        self.contents: dict[form.Buffer, Words] = {}
        self.written: dict[form.Buffer, Words] = {}
        for buffer in program.buffers:
            shape, packing = buffer.shape_in(arguments), buffer.packing
            shape = (*shape[:-1], as_expr(packing.row).value(arguments)) if packing else shape
            given = inputs[buffer.name] if buffer.is_input else buffer.contents
            start = np.zeros(shape, int) if given is None else np.reshape(given, shape)
            self.contents[buffer] = start.astype(_dtype(_lane(buffer) if packing else buffer.element()))
            self.written[buffer] = np.full(shape, given is not None)
        self.is_defined = True
        self.shape: tuple[int, ...] = ()
        """The trips of the enclosing maps."""
        self.left: dict[form.Label, Numbers] = {}
        """For each enclosing block, the mask of the iterations that have left it."""
        self.parts = functools.cache(lambda node: ex.in_order([node]))

    def value(self, node: Node) -> Numbers:
        known: dict[Node, Numbers] = {}
        for part in self.parts(node):
            if ex.is_variable(part):
                known[part] = self.values[part]
                continue
            if isinstance(part.op, ops.RegisterValue):
                known[part] = part.op.expr.value(self.arguments)
                continue
            args = [known[arg] for arg in part.args]
            if any(isinstance(arg, np.ndarray) for arg in args):
                widest = max(
                    each.signed_width for each in (part, *part.args) if each is part or not each.format
                )
                if max(widest * (not part.format), part.op.constant_bits) > _NARROW:
                    args = [np.asarray(arg, object) for arg in args]
            known[part] = _held(part.op.compute(args), part)
        return known[node]

    def assign(self, moves: Mapping[Node, Numbers], mask: Numbers) -> None:
        for target, value in moves.items():
            if mask is not True:
                before = self.values.get(target, 0 if target.format else target.low)
                kind = np.result_type(_dtype(target), getattr(value, "dtype", _dtype(target)))
                value = np.where(mask, np.asarray(value, kind), np.asarray(before, kind))
            self.values[target] = _held(value, target)

    def place(self, access: form.Element, mask: Numbers) -> tuple[Numbers, ...]:
        places = (self.value(subscript) for subscript in access.subscripts)
        return tuple(
            np.where(mask, place, 0).astype(np.intp) if mask is not True or self.shape else place
            for place in places
        )

    def body(self, body: form.Body, mask: Numbers) -> Numbers:
        """Gives the mask of the iterations that reach the end."""
        self.statements += len(body) + 1
        if not self.is_worth_it(self.statements, self.trips.total()):
            raise TooSlow
        for statement in body:
            if not _any(mask):
                return False
            mask = self.statement(statement, mask)
        return mask

    def statement(self, each: form.Statement, mask: Numbers) -> Numbers:
        match each:
            case form.Assign():
                self.assign({each.target: self.value(each.value)}, mask)
            case form.Load() | form.Store() if each.buffer.packing:
                self.word(each, each.buffer.packing, mask)
            case form.Load():
                used = mask & (self.value(each.when) != 0)
                place = self.place(each, used)
                self.is_defined &= not _any(used & ~self.written[each.buffer][place])
                self.assign({each.target: self.contents[each.buffer][place]}, mask)
            case form.Store():
                value = np.asarray(self.value(each.value), self.contents[each.buffer].dtype)
                chosen, value, *places = np.broadcast_arrays(mask, value, *self.place(each, mask))
                place = tuple(axis[chosen] for axis in places)
                self.contents[each.buffer][place] = value[chosen] if place else value[chosen][-1]
                self.written[each.buffer][place] = True
            case form.Fill():
                self.trips[each] += 1
                node = (
                    ex.make(ops.Lane(packing.type, 0), each.value)
                    if (packing := each.buffer.packing)
                    else each.value
                )
                self.contents[each.buffer][...], self.written[each.buffer][...] = self.value(node), True
                if each.spared and not packing:
                    self.written[each.buffer][np.ix_(*each.spared)] = False
            case form.Assert() if _any(mask & (self.value(each.holds) == 0)):
                raise form.Faulted(each.fault)
            case form.Leave():
                self.left[each.label] = self.left[each.label] | mask
                return False
            case form.Block():
                self.left[each.label] = False
                return self.body(each.body, mask) | self.left[each.label]
            case form.If():
                test = self.value(each.test)
                return self.body(each.body, mask & (test != 0)) | self.body(
                    each.otherwise, mask & (test == 0)
                )
            case form.While():
                return self.loop(each, mask)
        return mask

    def word(self, access: form.Load | form.Store, packing: form.WordLayout, mask: Numbers) -> None:
        """A packed buffer is kept as its elements. A lane that has none reads as any, and is not written."""
        contents, (*outer, word) = self.contents[access.buffer], self.place(access, mask)
        places = [[*outer, word * packing.lanes + lane] for lane in range(packing.lanes)]
        if isinstance(access, form.Load):
            lanes = [contents[tuple(map(np.mod, place, contents.shape))] for place in places]
            self.assign({access.target: ops.Word(packing.type).compute(lanes)}, mask)
            return
        value, chosen = self.value(access.value), self.value(access.mask) if access.mask else -1
        for lane, place in enumerate(places):
            flag = mask & (chosen >> lane & 1 != 0) & (place[-1] < contents.shape[-1])
            flag, item, *place = np.broadcast_arrays(
                flag, ops.Lane(packing.type, lane).compute([value]), *place
            )
            at = tuple(axis[flag] for axis in place)
            contents[at], self.written[access.buffer][at] = item[flag], True

    def loop(self, loop: form.While, mask: Numbers) -> Numbers:
        self.assign({target: self.value(value) for target, value in loop.first.items()}, mask)
        ended: Numbers = False
        if isinstance(loop, form.For):
            counter, stop = self.value(loop.start), self.value(loop.stop)
            if loop in self.innermost:
                each = np.where(mask, np.maximum(-((counter - stop) // loop.step), 0), 0)
                self.trips[loop.counter] += int(np.sum(each)) * (math.prod(self.shape) // each.size)
                if not loop.body and not loop.first and loop.ordering is form.Ordering.MAP:
                    return mask
            if loop.ordering is form.Ordering.MAP and isinstance(counter, int) and isinstance(stop, int):
                counters = range(counter, stop, loop.step)
                if 1 < len(counters) <= MOST_AT_ONCE // math.prod(self.shape):
                    self.at_once(loop, counters, mask)
                    return mask
        while _any(mask):
            if isinstance(loop, form.For):
                past = (counter - stop) * loop.step >= 0
                ended, mask = ended | (mask & past), mask & (past ^ True)
                if not _any(mask):
                    break
                self.assign({loop.counter: counter}, mask)
                counter = counter + loop.step
            if _any(mask := self.body(loop.body, mask)):
                self.assign({target: self.value(value) for target, value in loop.following.items()}, mask)
        return ended

    def at_once(self, loop: form.For, counters: range, mask: Numbers) -> None:
        outer, self.shape = self.shape, (len(counters), *self.shape)
        self.values[loop.counter] = np.array(counters, _dtype(loop.counter)).reshape(-1, *[1] * len(outer))
        self.body(loop.body, mask)
        self.shape = outer
        # What the last iteration left may be read after the loop.
        for target, value in self.values.items():
            if np.ndim(value) > len(outer):
                self.values[target] = _held(value[-1], target)
