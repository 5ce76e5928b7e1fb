"""From a formula to the structured form: a nest for the results that have the same axes and reductions."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from amaranth.utils import ceil_log2

from tilewright.hls.frontends.formula import Formula, Index, Operand, in_form, number_in, used_by, value_of
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form, ops
from tilewright.hls.ir.graph import Graph, Node, ordered
from tilewright.hls.kernel import Value
from tilewright.hls.kernel.values import real_scalar
from tilewright.hls.kernel.words import output_type
from tilewright.hls.values.expr import ConstantExpr, Expr, Register, as_expr, choose
from tilewright.hls.values.plain_arrays import watching
from tilewright.hls.values.source import Line, definition, mistake
from tilewright.hls.values.symbolic import Function, by_name, replaced, tracing
from tilewright.hls.values.typed_register import TypedRegister
from tilewright.hls.values.types import Type

Counters = tuple[Node, ...]


def program_of(function: Function, kinds: Mapping[str, object], bus: int) -> form.Program:
    """`kinds` says what each argument is: a tensor's type, an `Index` or a register. An element must fit the `bus`."""
    line, formula = definition(function), Formula()
    results = _traced(function, kinds, formula)
    used = used_by([value.node for value in results.values()])
    for total in (total for total in formula.steps if total not in used):
        raise mistake(
            "This reduction is not part of the result.", "Use it, or leave it out.", formula.steps[total].line
        )
    groups: dict[tuple[Counters, Counters], list[str]] = {}
    for name, value in results.items():
        groups.setdefault(_indices(formula, value.node, line), []).append(name)

    inputs = _inputs(formula, [*formula.steps.values(), *(value.node for value in results.values())], bus)
    outputs, body = dict[str, form.Buffer](), form.Body()
    for (mapped, reduced), names in groups.items():
        shape = tuple(formula.sizes[index] for index in mapped)
        for name in names:
            type = output_type(results[name])
            type = replace(type, width=max(8, 1 << ceil_log2(type.width)))
            _check_element(type, name, bus, results[name].node.line or line)
            if isinstance(kinds.get(name), Type):
                raise mistake(f"The result {name} has the name of an input.", 'Return {"out": value}.', line)
            outputs[name] = form.Buffer(name, type, shape, line, given_place=form.Place.MEMORY)
        body += _nest(
            formula, {outputs[name]: number_in(results[name]) for name in names}, mapped, reduced, line
        )
    return form.Program(body, inputs, {}, {name: outputs[name] for name in results})


def _traced(function: Function, kinds: Mapping[str, object], formula: Formula) -> dict[str, Value]:
    line, arguments = definition(function), dict[str, object]()
    with tracing(formula.register), watching(function):
        for name, kind in kinds.items():
            if isinstance(kind, Index):
                arguments[name] = formula.index(name, kind.extent(name))
            elif isinstance(kind, Type):
                buffer = form.Buffer(name, kind, (), line, loaded_as=kind, given_place=form.Place.MEMORY)
                arguments[name] = Operand(buffer, formula)
            elif isinstance(kind, Register | TypedRegister):
                arguments[name] = formula.register(kind)
        returned = function(**arguments)
        named = {str(name): replaced(value, real_scalar) for name, value in by_name(returned).items()}
    if returned is None or not named:
        raise mistake(f"{function.__name__} gives no result.", "Return a value, or a dict of them.", line)
    return {name: real_scalar(value) for name, value in named.items()}


def _nest(
    formula: Formula, results: Mapping[form.Buffer, Node], mapped: Counters, reduced: Counters, line: Line
) -> form.Body:
    """The maps, round the reductions and then the stores of `results`."""

    def loop(index: Node, ordering: form.Ordering, body: form.Body) -> form.For:
        size = formula.sizes[index]
        stop = ex.const(size.low) if isinstance(size, ConstantExpr) else value_of(size)
        return form.For(name=index.op.kind, line=line, counter=index, stop=stop, ordering=ordering, body=body)

    def computed(graph: Graph, names: dict[Node, Node]) -> tuple[form.Body, Graph]:
        """The loads that `graph` needs, each into a variable of its own, and its expressions."""
        own = {leaf: ex.fresh(leaf) for leaf in used_by(graph) if leaf in formula.loads}
        return [replace(formula.loads[leaf], target=own[leaf]) for leaf in own], in_form(graph, names | own)

    body, values = computed(list(results.values()), {})
    body += [form.Store(buffer, mapped, line, value) for buffer, value in zip(results, values, strict=True)]
    if totals := [leaf for leaf in used_by(list(results.values())) if leaf in formula.steps]:
        # Each reduce loop has variables of its own for the totals, which it takes from the loop round it.
        levels = [totals, *([ex.fresh(total) for total in totals] for _ in reduced[1:])]
        inner, steps = computed(
            [formula.steps[t] for t in totals], dict(zip(totals, levels[-1], strict=True))
        )
        starts = [
            ex.const(s.op.identity(s.args[1]), s.format) for s in steps if isinstance(s.op, ops.Accumulate)
        ]
        for index, first, own, following in reversed(
            list(zip(reduced, [starts, *levels], levels, [*levels[1:], steps], strict=False))
        ):
            fold = loop(index, form.Ordering.REDUCE, inner)
            fold.first, fold.following = (dict(zip(own, each, strict=True)) for each in (first, following))
            inner = [fold]
        body = inner + body
    for index in reversed(mapped):
        body = [loop(index, form.Ordering.MAP, body)]
    return body


def _indices(formula: Formula, result: Node, line: Line) -> tuple[Counters, Counters]:
    """The indices that are the axes of a result, and those that it reduces."""
    totals = [leaf for leaf in used_by([result]) if leaf in formula.steps]
    reduced, steps = formula.reduced[totals[0]] if totals else (), [formula.steps[total] for total in totals]
    for total, step in zip(totals, steps, strict=True):
        if set(formula.reduced[total]) != set(reduced):
            raise mistake(
                "The reductions in one result must run over the same indices.",
                "Return each on its own.",
                step.line,
            )
    if not any(leaf in formula.loads for leaf in used_by(steps or [result])):
        raise mistake("This reads no tensor.", "Use an input, as in x[i].", steps[0].line if steps else line)
    for leaf in used_by([result]):
        for index in (index for index in reduced if index in formula.indices_in(leaf)):
            raise mistake(
                f"Index {index.op.kind} is reduced, so it means nothing out here.",
                "Move this inside reduce().",
                formula.loads[leaf].line if leaf in formula.loads else result.line,
            )
    for node in ordered([result, *steps]):
        if node.op.history:
            raise mistake(
                "A formula has no order in time, so it has no history.",
                "Write x[i + 1] for a neighbour.",
                node.line,
            )
    # An index that another result reduces is an axis of this one only if this one uses it.
    used = {index for leaf in used_by([result, *steps]) for index in formula.indices_in(leaf)}
    folded = {index for indices in formula.reduced.values() for index in indices}
    mapped = tuple(i for i in formula.sizes if i not in reduced and (i in used or i not in folded))
    if not mapped:
        raise mistake(
            "Every index is reduced, so the result has no axis.",
            "Add an argument such as one: Index(1).",
            line,
        )
    return mapped, reduced


def _inputs(formula: Formula, graph: Graph, bus: int) -> list[form.Buffer]:
    """The tensors that `graph` reads. Each gets the shape that its subscripts reach."""
    found: dict[form.Buffer, list[form.Load]] = {}
    for load in (formula.loads[leaf] for leaf in used_by(graph) if leaf in formula.loads):
        found.setdefault(load.buffer, []).append(load)
    for buffer, loads in found.items():
        rank = len(loads[0].subscripts)
        for load in loads:
            if len(load.subscripts) != rank:
                raise mistake(
                    f"{buffer.name} has {rank} subscripts elsewhere.", "Give it as many here.", load.line
                )
        buffer.shape = tuple(_extent(formula, loads, dimension) for dimension in range(rank))
        _check_element(buffer.type, buffer.name, bus, loads[0].line)
    return list(found)


def _extent(formula: Formula, loads: Sequence[form.Load], dimension: int) -> Expr:
    reaches: dict[frozenset[tuple[Expr, int]], int] = {}
    for load in loads:
        factors = ex.affine(load.subscripts[dimension])
        rising = [(formula.sizes[index], factor) for index, factor in factors.items() if index and factor > 0]
        moving = frozenset((size, sum(f for s, f in rising if s.same(size))) for size, _ in rising)
        sizes = [{size for size, _ in key if size.low < size.high} for key in (moving, *reaches)]
        if not all(sizes[0] <= other or other <= sizes[0] for other in sizes):
            raise mistake(
                f"{load.buffer.name} is read here and elsewhere by indices whose sizes differ.",
                'Give indices on one axis one size, as in j: Index("n").',
                load.line,
            )
        reaches[moving] = max(reaches.get(moving, 0), factors.get(None, 0))
    extents = []
    for moving, offset in reaches.items():
        terms = sorted(moving, key=lambda term: (-term[0].high, str(term[0])))
        extents.append(
            sum((size * factor for size, factor in terms), as_expr(0))
            + (offset + 1 - sum(f for _, f in terms))
        )
    return functools.reduce(lambda a, b: choose(a < b, b, a), extents)


def _check_element(type: Type, name: str, bus: int, line: Line) -> None:
    if type.width not in (8, 16, 32, 64) or type.width > bus:
        widths = ", ".join(str(width) for width in (8, 16, 32, 64) if width <= bus)
        raise mistake(
            f"The elements of {name} are {type}, and in memory they need {widths} bits.",
            "Cast to, or declare, such a type.",
            line,
        )
