"""`@loop_nest`: a generator whose parameters are the tiles and the lanes of a formula."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from tilewright.hls.backends.tiled.nest import RegularNest
from tilewright.hls.backends.tiled.processes import stores_of
from tilewright.hls.backends.tiled.sizes import MOST_LANES, tiled
from tilewright.hls.budget.limits import Budget, budget_fields
from tilewright.hls.builder.design import GraphDesign
from tilewright.hls.frontends.connect import memory_design
from tilewright.hls.frontends.declare import bus_field, by_arguments
from tilewright.hls.frontends.formula import Index
from tilewright.hls.frontends.formula_loops import program_of
from tilewright.hls.interface.design import Design, Generator
from tilewright.hls.ir.form import Program
from tilewright.hls.ir.printer import printed_steps
from tilewright.hls.values.expr import Register, Settings, as_expr
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.source import definition, mistake
from tilewright.hls.values.symbolic import Function
from tilewright.hls.values.tensor import tensor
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
    and `unroll_I`. With a budget, the compiler chooses those that are not given. `example` sizes the default job.
    `reference` is as for `design`.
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
        fields: dict[str, Any] = {"bus": bus_field(bus), **budget_fields()}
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

        def build(p: BaseModel, platform: Platform) -> Design:
            values, sizes = p.model_dump(), example or {}
            make = functools.partial(_design, function, kinds, platform, sizes, reference)
            if not (budget := Budget(values)):
                return make(values)
            from tilewright.hls.budget.doubling import Doubling

            hints = {
                *p.model_fields_set,
                *(f"tile_{n}" for n in tile or {}),
                *(f"unroll_{n}" for n in unroll or {}),
            }
            free = _useful(program_of(function, kinds, values["bus"]), make(values).job({}, {}).settings)
            search = Doubling(make, {name: most for name, most in free.items() if name not in hints}, budget)
            best = search.best(values)
            best.design.chosen = {name: best.values[name] for name in search.free}
            best.design.budget, best.design.most_area = lambda: budget.rows(best.area), budget.given
            return best.design

        return Generator(
            function.__name__,
            (inspect.getdoc(function) or function.__name__).splitlines()[0],
            parameters,
            build,
        )

    return declare


def _useful(program: Program, settings: Settings) -> dict[str, int]:
    """The example's size, for the tile and the lanes of each index but those that set the order of a float sum."""
    nests = [RegularNest(top) for top in program.body]
    rounded = (nest for nest in nests if any(op.format and op.how == "sum" for op in nest.totals.values()))
    kept = {axis.name for nest in rounded for axis in nest.lanes if axis not in nest.outputs}
    return {
        f"{what}_{axis.name}": min(axis.size.value(settings), MOST_TILE)
        for nest in nests
        for axis in nest.lanes
        for what in ("unroll", "tile")
        if axis.name not in kept
    }


def _design(
    function: Function,
    kinds: Mapping[str, object],
    platform: Platform,
    example: Mapping[str, int],
    reference: Function | None,
    parameters: Mapping[str, int],
) -> GraphDesign:
    name, bus = function.__name__, parameters["bus"]
    indices = [key for key, kind in kinds.items() if isinstance(kind, Index)]
    tiles, lanes = (
        {index: parameters[f"{what}_{index}"] for index in indices} for what in ("tile", "unroll")
    )
    written = program_of(function, kinds, bus)
    program = tiled(written, tiles, lanes, bus)

    nests = [RegularNest(top) for top in program.body]
    buffers = [*program.inputs, *(each for nest in nests for each in nest.stored)]
    tensors = {each: tensor(each.name, each.type, each.shape, platform) for each in buffers}
    sizes = list({r: None for nest in nests for axis in nest.lanes for r in axis.size.registers()})
    held = {key: kind for key, kind in kinds.items() if isinstance(kind, Register | TypedRegister)}
    design = memory_design(
        name,
        stores_of(program, tensors, bus),
        platform,
        bus=bus,
        example={size.name: example.get(size.name, min(TILE, size.high)) for size in sizes},
        registers=[*sizes, *(each.address for each in tensors.values())],
        reference=reference and by_arguments(reference, name, list(program.outputs), parameters, held),
        macs=sum(math.prod(nest.lanes.values()) for nest in nests),
        work=sum(math.prod((axis.size for axis in nest.lanes), start=as_expr(1)) for nest in nests),
    )
    design.forms = functools.partial(printed_steps, [("as written", written), ("tile", program)])
    return design
