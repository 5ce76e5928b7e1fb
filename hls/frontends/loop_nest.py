"""`@loop_nest`: from a formula to its tensors, and the loops of each result."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from amaranth.utils import ceil_log2
from pydantic import ConfigDict, Field, create_model

from tilewright.hls.frontends.connect import memory_design
from tilewright.hls.frontends.declare import bus_field, by_arguments
from tilewright.hls.frontends.formula import Access, Formula, Index, Operand, Subscript, Total, used_by
from tilewright.hls.frontends.tiling import MOST_LANES, Tiling
from tilewright.hls.graph import Axis
from tilewright.hls.interface.design import Design, Generator
from tilewright.hls.ir.graph import ordered
from tilewright.hls.kernel import Value
from tilewright.hls.kernel.values import real_scalar
from tilewright.hls.kernel.words import output_type
from tilewright.hls.values.expr import Expr, Register, as_expr, choose
from tilewright.hls.values.plain_arrays import watching
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.source import Line, definition, mistake
from tilewright.hls.values.symbolic import Function, Traceable, by_name, replaced, tracing
from tilewright.hls.values.tensor import Tensor, tensor
from tilewright.hls.values.typed_register import TypedRegister
from tilewright.hls.values.types import Type

TILE = 64
MOST_TILE = 4096


def loop_nest(
    *,
    tile: Mapping[str, int] | None = None,
    unroll: Mapping[str, int] | None = None,
    bus: int = 64,
    example: Mapping[str, int] | None = None,
    reference: Function | None = None,
) -> Callable[[Function], Generator]:
    """Make a memory-to-memory generator of a function that gives one element of a result.

    An argument annotated with a type is an input tensor of such elements, and one annotated `Index` a loop index.
    One whose default is a register is that register. The result has an axis for each index that is not reduced, in
    the arguments' order; return a dict to name it other than `y`, or to give several.

    `tile` and `unroll` give each index's tile size (64 by default) and lanes (1), and become the parameters `tile_I`
    and `unroll_I`. `example` sizes the default job. `reference` is as for `design`.
    """

    def declare(function: Function) -> Generator:
        arguments = inspect.signature(function, eval_str=True).parameters
        kinds = {name: Index() if p.annotation is Index else p.annotation for name, p in arguments.items()}
        kinds |= {name: p.default for name, p in arguments.items() if p.default is not p.empty}
        for name, kind in kinds.items():
            words = kind.type if isinstance(kind, Register | TypedRegister) else kind
            if not isinstance(kind, Index) and not (isinstance(words, Type) and not words.shape):
                raise mistake(
                    f"Argument {name} is no tensor, index or scalar register.",
                    f"Write {name}: Signed(16), or {name}: Index.",
                    definition(function),
                )
        indices = [name for name, kind in kinds.items() if isinstance(kind, Index)]
        for name in (*(tile or {}), *(unroll or {})):
            if name not in indices:
                raise mistake(
                    f"There is no index {name} to tile or unroll.",
                    f"Use {', '.join(indices)}.",
                    definition(function),
                )
        fields: dict[str, Traceable] = {"bus": bus_field(bus)}
        for name in indices:
            fields[f"tile_{name}"] = (
                int,
                Field((tile or {}).get(name, TILE), ge=1, le=MOST_TILE, description=f"Tile along {name}"),
            )
            fields[f"unroll_{name}"] = (
                int,
                Field((unroll or {}).get(name, 1), ge=1, le=MOST_LANES, description=f"Lanes along {name}"),
            )
        config = ConfigDict(extra="forbid", frozen=True, validate_default=True)
        parameters = create_model(function.__name__, __config__=config, **fields)

        def build(p: Traceable, platform: Platform) -> Design:
            return _design(function, kinds, p, platform, example or {}, reference)

        return Generator(
            function.__name__,
            (inspect.getdoc(function) or function.__name__).splitlines()[0],
            parameters,
            build,
        )

    return declare


def _design(
    function: Function,
    kinds: Mapping[str, object],
    p: Traceable,
    platform: Platform,
    example: Mapping[str, int],
    reference: Function | None,
) -> Design:
    line, formula = definition(function), Formula()
    axes = {name: Axis(name, kind.extent(name)) for name, kind in kinds.items() if isinstance(kind, Index)}
    types = {name: kind for name, kind in kinds.items() if isinstance(kind, Type)}
    held = {name: kind for name, kind in kinds.items() if isinstance(kind, Register | TypedRegister)}
    arguments: dict[str, object] = {name: Subscript(formula, {axis: 1}) for name, axis in axes.items()}
    arguments |= {name: Operand(name, type, formula) for name, type in types.items()}
    with tracing(formula.register), watching(function):
        returned = function(**arguments, **{name: formula.register(each) for name, each in held.items()})
        named = {str(name): replaced(value, real_scalar) for name, value in by_name(returned).items()}
    if returned is None or not named:
        raise mistake(f"{function.__name__} gives no result.", "Return a value, or a dict of them.", line)
    results = {name: real_scalar(value) for name, value in named.items()}

    totals = [key for key in formula.leaves if isinstance(key, Total)]
    for total in set(totals) - set(used_by(*results.values())):
        raise mistake("This reduction is not part of the result.", "Use it, or leave it out.", total.line)
    groups: dict[tuple[tuple[Axis, ...], tuple[Axis, ...]], dict[str, Value]] = {}
    for name, value in results.items():
        groups.setdefault(_loops(value, list(axes.values()), totals, line), {})[name] = value

    used = used_by(*(total.term for total in totals), *results.values())
    tensors = _inputs([key for key in used if isinstance(key, Access)], types, p.bus, platform)
    stores, tilings = [], []
    for (outputs, reduced), own in groups.items():
        for name, value in own.items():
            type = output_type(value)
            type = _element(
                replace(type, width=max(8, 1 << ceil_log2(type.width))), name, p.bus, value.node.line or line
            )
            if name in types:
                raise mistake(f"The result {name} has the name of an input.", 'Return {"out": value}.', line)
            tensors[name] = tensor(name, type, [axis.size for axis in outputs], platform)
        tilings.append(Tiling(formula, own, outputs, reduced, tensors, p.model_dump()))
        stores += tilings[-1].stores()

    sizes = list({r: None for tiling in tilings for axis in tiling.lanes for r in axis.size.registers()})
    return memory_design(
        function.__name__,
        stores,
        platform,
        bus=p.bus,
        example={size.name: example.get(size.name, min(TILE, size.high)) for size in sizes},
        registers=[*sizes, *(each.address for each in tensors.values())],
        reference=reference
        and by_arguments(reference, function.__name__, list(results), p.model_dump(), held),
        macs=sum(math.prod(tiling.lanes.values()) for tiling in tilings),
        work=sum(math.prod((axis.size for axis in tiling.lanes), start=as_expr(1)) for tiling in tilings),
    )


def _loops(
    value: Value, axes: Sequence[Axis], totals: Sequence[Total], line: Line
) -> tuple[tuple[Axis, ...], tuple[Axis, ...]]:
    """The axes of a result, and those that it reduces."""
    own = [key for key in used_by(value) if isinstance(key, Total)]
    reduced, terms = own[0].axes if own else (), [total.term for total in own]
    for total in own:
        if set(total.axes) != set(reduced):
            raise mistake(
                "The reductions in one result must run over the same indices.",
                "Return each on its own.",
                total.line,
            )
    if not any(isinstance(key, Access) for key in used_by(*terms or [value])):
        raise mistake("This reads no tensor.", "Use an input, as in x[i].", own[0].line if own else line)
    for key in used_by(value):
        for axis in set(reduced) & (key.axes if isinstance(key, Access) else {key}):
            place = key.line if isinstance(key, Access) else value.node.line
            raise mistake(
                f"Index {axis} is reduced, so it means nothing out here.", "Move this inside reduce().", place
            )
    for node in ordered([each.node for each in (value, *terms)]):
        if node.op.history:
            raise mistake(
                "A formula has no order in time, so it has no history.",
                "Write x[i + 1] for a neighbour.",
                node.line,
            )
    # An index that another result reduces is an axis of this one only if this one uses it.
    used = {
        axis for key in used_by(value, *terms) for axis in (key.axes if isinstance(key, Access) else [key])
    }
    folded = {axis for total in totals for axis in total.axes}
    outputs = tuple(axis for axis in axes if axis not in reduced and (axis in used or axis not in folded))
    if not outputs:
        raise mistake(
            "Every index is reduced, so the result has no axis.",
            "Add an argument such as one: Index(1).",
            line,
        )
    return outputs, reduced


def _inputs(
    accesses: Sequence[Access], types: Mapping[str, Type], bus: int, platform: Platform
) -> dict[str, Tensor]:
    """Each tensor is as large as its subscripts reach."""
    tensors = {}
    for name in {access.tensor: None for access in accesses}:
        first, *others = found = [access for access in accesses if access.tensor == name]
        for access in others:
            if len(access.offsets) != len(first.offsets):
                raise mistake(
                    f"{name} has {len(first.offsets)} subscripts elsewhere.",
                    "Give it as many here.",
                    access.line,
                )
        shape = [_extent(found, dimension) for dimension in range(len(first.offsets))]
        tensors[name] = tensor(name, _element(types[name], name, bus, first.line), shape, platform)
    return tensors


def _extent(accesses: Sequence[Access], dimension: int) -> Expr:
    reaches: dict[frozenset[tuple[Expr, int]], int] = {}
    for access in accesses:
        rising = [(axis.size, factor) for axis, factor in access.factors[dimension] if factor > 0]
        moving = frozenset((size, sum(f for s, f in rising if s.same(size))) for size, _ in rising)
        sizes = [{size for size, _ in key if size.low < size.high} for key in (moving, *reaches)]
        if not all(sizes[0] <= other or other <= sizes[0] for other in sizes):
            raise mistake(
                f"{access.tensor} is read here and elsewhere by indices whose sizes differ.",
                'Give indices on one axis one size, as in j: Index("n").',
                access.line,
            )
        reaches[moving] = max(reaches.get(moving, 0), access.offsets[dimension])
    extents = []
    for moving, offset in reaches.items():
        terms = sorted(moving, key=lambda term: (-term[0].high, str(term[0])))
        extents.append(
            sum((size * factor for size, factor in terms), as_expr(0))
            + (offset + 1 - sum(f for _, f in terms))
        )
    return functools.reduce(lambda a, b: choose(a < b, b, a), extents)


def _element(type: Type, name: str, bus: int, line: Line) -> Type:
    if type.width not in (8, 16, 32, 64) or type.width > bus:
        widths = ", ".join(str(width) for width in (8, 16, 32, 64) if width <= bus)
        raise mistake(
            f"The elements of {name} are {type}, and in memory they need {widths} bits.",
            "Cast to, or declare, such a type.",
            line,
        )
    return type
