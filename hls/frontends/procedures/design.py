"""`@procedure`: from a plain function to a memory design."""

import functools
import inspect
import math
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from tilewright.errors import InputError
from tilewright.formats.documents import Json
from tilewright.hdl.keywords import KEYWORDS
from tilewright.hls.analysis.exactness import inexact_outputs
from tilewright.hls.backends.pipelined import area
from tilewright.hls.backends.pipelined.float_sums import FLOAT_SUMS
from tilewright.hls.backends.pipelined.node import ProcedureNode
from tilewright.hls.backends.pipelined.ports import graph_of
from tilewright.hls.budget.limits import Budget, budget_fields
from tilewright.hls.budget.plan import Example, Planner
from tilewright.hls.budget.roofline import roofline
from tilewright.hls.builder import tensor_jobs
from tilewright.hls.builder.design import GraphDesign
from tilewright.hls.frontends.connect import stream_design
from tilewright.hls.frontends.declare import bus_field
from tilewright.hls.frontends.procedures import argument_sizes, reference
from tilewright.hls.frontends.procedures.reader import Argument, read
from tilewright.hls.frontends.procedures.stages import as_stage
from tilewright.hls.frontends.procedures.stimulus import tamer
from tilewright.hls.frontends.procedures.syntax import loop_names
from tilewright.hls.graph.stream import Stream, StreamOf
from tilewright.hls.interface.design import Arrays, Design, Generator, Job
from tilewright.hls.interface.insight import Plot
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Buffer, Program
from tilewright.hls.ir.printer import printed_steps
from tilewright.hls.kernel.trace import signature_of
from tilewright.hls.nodes.source import source
from tilewright.hls.transforms.prune import prune
from tilewright.hls.transforms.sequence import ROUNDING, finished, transformed
from tilewright.hls.values.expr import Register, Settings
from tilewright.hls.values.ieee import native_dtype, value_dtype
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.source import definition, mistake
from tilewright.hls.values.symbolic import Function, by_name
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.typed_register import TypedRegister, register
from tilewright.hls.values.types import IndexedType, Type, Words
from tilewright.hls.values.words import as_words, random_words, unique_name

TRIAL_STEPS = 2_000_000
"""How long a loop that depends on data may run, on data that is being tried for the default job."""
TOLERANCES = {16: 1e-2, 32: 1e-4, 64: 1e-10}
"""By a float's width, how far an inexact output may be from NumPy's, relative to its largest magnitude."""
_KEPT_NAMES = "control global_irq_enable irq_enable irq_status status error_line cycles signature"
"""What the sockets call their own registers, and what Amaranth keeps."""


@dataclass(frozen=True, kw_only=True)
class Procedure(Generator):
    """Calling it runs the undecorated function, on NumPy copies of the arguments unless it returns nothing.

    Calling it on streams makes it a node of their graph.
    """

    function: Function
    signature: inspect.Signature

    @property
    def types(self) -> dict[str, Type]:
        return {name: parameter.annotation for name, parameter in self.signature.parameters.items()}

    @property
    def returns(self) -> object:
        def fixed(declared: object) -> object:
            declared = declared.type if isinstance(declared, StreamOf) else declared
            return declared.scalar if isinstance(declared, IndexedType) else declared

        declared = self.signature.return_annotation
        declared = typing.get_args(declared) if typing.get_origin(declared) is tuple else declared
        if isinstance(declared, dict):
            return {name: fixed(each) for name, each in declared.items()}
        return tuple(map(fixed, declared)) if isinstance(declared, tuple) else fixed(declared)

    def __call__(self, *args: object, **options: object) -> typing.Any:
        bound = self.signature.bind(*args, **options)
        bound.apply_defaults()
        arguments, found = argument_sizes.annotated(self.function, self.signature), dict[str, int]()
        if any(isinstance(value, Stream) for value in bound.arguments.values()):
            return as_stage(self.function, _typed(self.signature, arguments), self.returns, bound.arguments)
        if any(each.is_stream for each in arguments.values()):
            return iter(
                reference.run(
                    self.function, self.signature, reference.as_arguments(arguments, bound.arguments)
                )
            )
        for name, value in bound.arguments.items():
            shape = arguments[name].shape
            fits = np.ndim(value) == len(shape) and all(
                size == n if isinstance(size, int) else 0 < found.setdefault(str(size), n) == n <= size.high
                for size, n in zip(shape, np.shape(value), strict=True)
            )
            if not fits:
                wanted = tuple(s if isinstance(s, int) else f"{s} <= {s.high}" for s in shape)
                raise InputError(
                    f"Argument {name} must have shape {wanted}, not {np.shape(value)}.".replace("'", "")
                )
        given = {
            name: as_words(f"Argument {name}", np.asarray(v), arguments[name].type)
            for name, v in bound.arguments.items()
        }
        copies = reference.as_arguments(arguments, given)
        if (result := reference.run(self.function, self.signature, copies)) is None:
            for name, value in bound.arguments.items():
                if arguments[name].shape and copies[name].tobytes() != given[name].tobytes():
                    value[:] = copies[name].tolist() if isinstance(value, list) else copies[name]
        return result


def procedure(function: Function) -> Procedure:
    """Make a memory design of a function with loops, branches and arrays. See docs/procedures.md.

    An argument annotated with an array type is an input in memory, and one with a scalar type a register.
    A generator, which loops over an argument annotated `Stream[type]`, makes a stream design.
    """
    line = definition(inspect.unwrap(function))
    signature = signature_of(function, line)
    for name, parameter in signature.parameters.items():
        declared = parameter.annotation
        declared = declared.type if isinstance(declared, StreamOf) else declared
        type = declared.scalar if isinstance(declared, IndexedType) else declared
        plain = (
            isinstance(type, Type)
            and not (type.frac or type.complex)
            and type.width <= 64
            and type.subnormals
        )
        if not plain or (type.is_float and not native_dtype(type)):
            raise mistake(
                f"Argument {name} needs a type of whole numbers, or of Float16, Float32 or Float64.",
                f"Write {name}: Signed(32)[64] for an array, or {name}: Signed(32) = 0 for a register.",
                line,
            )
        if declared.dims and parameter.default is not parameter.empty:
            raise mistake(f"The array {name} cannot have a default.", "Make it a global constant.", line)
    named, arguments = signature.parameters.items(), argument_sizes.annotated(function, signature)
    defaults = {name: each.default for name, each in named if each.default is not each.empty}
    if sum(each.is_stream for each in arguments.values()) != inspect.isgeneratorfunction(
        inspect.unwrap(function)
    ):
        raise mistake(
            "A procedure that yields loops over one stream, and no other procedure takes a Stream[...].",
            f"Write def {function.__name__}(x: Stream[Unsigned(8)]), with `for token in x:` and `yield`.",
            line,
        )

    def build(chosen: BaseModel, platform: Platform) -> Design:
        if any(each.is_stream for each in arguments.values()):
            return _stream_design(made, arguments, defaults, platform)
        return design_of(
            function, _typed(signature, arguments), made.returns, chosen.model_dump(), platform, defaults
        )

    parameters = parameters_of(function, [name for name, each in arguments.items() if each.shape])
    if inspect.isgeneratorfunction(inspect.unwrap(function)):
        parameters = create_model(function.__name__, __config__=ConfigDict(extra="forbid", frozen=True))
    made = Procedure(
        function.__name__, summary_of(function), parameters, build, function=function, signature=signature
    )
    return made


def _typed(signature: inspect.Signature, arguments: Mapping[str, Argument]) -> inspect.Signature:
    return signature.replace(
        parameters=[p.replace(annotation=arguments[name]) for name, p in signature.parameters.items()]
    )


def _stream_design(
    generator: Procedure,
    arguments: Mapping[str, Argument],
    defaults: Mapping[str, object],
    platform: Platform,
) -> Design:
    """A generator between ports. Its other arguments are registers."""
    ((port, tokens),) = ((name, each) for name, each in arguments.items() if each.is_stream)
    if arrays := [name for name, each in arguments.items() if each.shape and not each.is_stream]:
        raise InputError(
            f"The array {arrays[0]} of {generator.name} has no port. Pass a constant, in a @design."
        )
    scalars = _registers([name for name in arguments if name != port], arguments, defaults)
    x = source(port, replace(tokens.type, dims=tokens.shape))  # type: ignore[arg-type]
    registers = {name: TypedRegister(arguments[name].type, (each,)) for name, each in scalars.items()}
    outputs = by_name(
        as_stage(
            generator.function,
            _typed(generator.signature, arguments),
            generator.returns,
            {port: x, **registers},
        )
    )

    def expected(job: Job) -> Arrays:
        given = job.inputs | {name: each.shown(job.settings[each.name]) for name, each in scalars.items()}
        with np.errstate(all="ignore"):
            results = reference.run(
                generator.function, generator.signature, reference.as_arguments(arguments, given)
            )
        columns = {name: [by_name(each)[name] for each in results] for name in by_name(results[0])}
        return {
            name: np.array(column) if stream.type.is_float else np.array(list(map(int, column)), object)
            for (name, stream), column in zip(outputs.items(), columns.values(), strict=True)
        }

    return stream_design(
        generator.name, outputs, platform, registers=list(scalars.values()), reference=expected
    )


def summary_of(function: Function) -> str:
    return (inspect.getdoc(function) or function.__name__).splitlines()[0]


def parameters_of(function: Function, arrays: Iterable[str]) -> type[BaseModel]:
    """The bus, the budget, a bound for each of `arrays`, and the hints for each loop."""

    def as_text(most: object) -> str:
        return "x".join(map(str, most)) if isinstance(most, tuple | list) else str(most)

    fields: dict[str, typing.Any] = {"bus": bus_field(64), **budget_fields()}
    for name in arrays:
        fields[f"most_{name}"] = (
            typing.Annotated[str, BeforeValidator(as_text)],
            Field("", description=f"Makes the sizes of {name} registers, with bounds such as 64x64"),
        )
    for name in loop_names(function):
        fields[f"unroll_{name}"] = (
            int,
            Field(0, ge=0, le=64, description=f"Iterations of loop {name} in a step; 0 for as written"),
        )
        fields[f"tile_{name}"] = (
            int,
            Field(0, ge=0, description=f"Iterations of loop {name} in a tile; 0 for none"),
        )
    config = ConfigDict(extra="forbid", frozen=True, validate_default=True)
    return create_model(function.__name__, __config__=config, **fields)


@dataclass(kw_only=True, eq=False)
class ProcedureDesign(GraphDesign):
    node: ProcedureNode
    arguments: Mapping[str, Argument]
    planner: Planner | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        program, plain = self.node.compiled.program, self.sample is not None
        dtypes: dict[str, np.dtype] = {}
        for port in self.tensors:
            if port in self.inputs and port.name in self.arguments:
                dtypes[port.label] = np.dtype(self.arguments[port.name].kind)
            elif port in self.outputs and port.name not in program.in_place:
                buffer = program.outputs[port.name]
                if buffer.is_complex:
                    dtypes[port.label] = np.result_type(value_dtype(buffer.element_type), np.complex64)
                elif plain and buffer.element_type.width == 1:
                    dtypes[port.label] = np.dtype(bool)
        if planner := self.planner:
            self.plots, self.budget = self._roofline, lambda: planner.rows
            self.most_area = planner.given.given
        self.dtypes = {label: dtype for label, dtype in dtypes.items() if dtype.kind in "bc"}

    def _words(self, name: str, array: Words) -> Words:
        """An argument as a job holds it. A plain function's must have the dtype of its example."""
        if not (name in self.arguments and self.arguments[name].shape):
            return array
        type, kind, shape, *_ = self.arguments[name]
        if self.sample is not None and array.dtype.newbyteorder("=") != (dtype := np.dtype(kind)):
            raise InputError(
                f"Input {name} holds {array.dtype.name}, and {self.name} was built for {dtype}. "
                f"Convert it with .astype(np.{dtype}), or build again with this example."
            )
        if self.sample is not None and all(isinstance(size, int) for size in shape) and array.shape != shape:
            most = "x".join(str(max(pair)) for pair in zip(array.shape, shape, strict=False))
            fix = f"Build it with the parameter most_{name}={most}, which takes any sizes up to those."
            raise InputError(
                f"Input {name} must have shape {shape}, not {array.shape}. "
                + (fix if array.ndim == len(shape) else "Build again with this example.")
            )
        return as_words(f"Input {name}", array, replace(type, complex=np.dtype(kind).kind == "c"))

    def job(self, inputs: Mapping[str, Words], settings: Settings, *, seed: int = 0) -> Job:
        """A plain function's missing inputs are its example's. A procedure's are random."""
        if self.sample is None:
            return self._tamed({name: self._words(name, a) for name, a in inputs.items()}, settings, seed)
        arrays, cut = dict(self.sample), []
        for name, array in self.sample.items():
            lengths = zip(self.arguments[name].shape, array.shape, strict=True)
            shape = tuple(settings.get(str(size), length) for size, length in lengths)
            if name not in inputs and shape != array.shape and min(shape) > 0:
                arrays[name] = array[tuple(map(slice, shape))]
                cut.append(f"Input {name} is the example's, cut to the shape {shape}.")
        words = {name: self._words(name, array) for name, array in (arrays | dict(inputs)).items()}
        return replace(tensor_jobs.plan(self, {}, words, settings, seed), warnings=tuple(cut))

    def _tamed(self, given: Arrays, settings: Settings, seed: int) -> Job:
        """Random subscripts and bounds seldom suit a program, so missing inputs are made tamer until they do."""
        compiled, rng = self.node.compiled, np.random.default_rng(seed)
        sized = tensor_jobs.plan(self, {}, given, settings, seed).settings
        types = {name: each.type for name, each in self.arguments.items() if each.shape and name not in given}
        drawn = {
            port.name: random_words(rng, types[port.name], port.logical_shape(sized))
            for port in self.inputs
            if isinstance(port, Tensor) and port.name in types
        }
        counted = all(loop.trips is not None for loop in compiled.flow.loops)

        def planned(arrays: Arrays) -> Job:
            return tensor_jobs.plan(self, {}, given | arrays, settings, seed)

        def failure(job: Job, steps: int) -> str | None:
            try:
                outcome = self.model(job if counted else replace(job, max_cycles=steps))
            except InputError as error:
                return str(error).removesuffix(" If it ends, raise --max-cycles.").rstrip(".")
            if not (outcome.fault or job is whole or any(each.any() for each in outcome.outputs.values())):
                return "outputs of zeros"
            return outcome.fault and outcome.fault[1]

        whole = planned(drawn)
        if not drawn or (counted and not compiled.can_fault) or not (cause := failure(whole, TRIAL_STEPS)):
            return whole
        told = f"Random data over the whole range of {', '.join(drawn)} fails at {cause}."
        for small, arrays, data in tamer(drawn, types):
            if not failure(job := planned(arrays), TRIAL_STEPS if small else TRIAL_STEPS // 10):
                taken = "; ".join(f"{name} is {words}" for name, words in data.items())
                return replace(job, data=data, warnings=(f"{told} So in this run {taken}.",))
        return replace(
            whole,
            warnings=(
                f"{told} Tamer data fails too, or gives only zeros. Give your own, as in --in {min(drawn)}=FILE.",
            ),
        )

    def estimate(self) -> dict[str, int]:
        """Of the whole design, in the AXI socket. Half a block RAM counts as a whole one."""
        total = (self.planner.built.area if self.planner else area.estimate(self.graph)).total
        found = {"luts": total.luts, "ffs": total.ffs, "dsps": total.dsps, "brams": math.ceil(total.brams)}
        return super().estimate() | found

    def loops(self) -> list[Json]:
        """With a budget, the busiest loop of each pipeline shows the pipeline's share of the estimated LUTs."""
        rows = self.node.loops()
        if not self.planner:
            return rows
        whole, by_steps = self.planner.built.area, sorted(rows, key=lambda row: row["steps"])
        busiest = {row["pipeline"]: row for row in by_steps if row["steps"]}
        shares = {id(row): whole.by_pipeline[n].luts / whole.total.luts for n, row in busiest.items()}
        return [{**row, "area": round(shares[id(row)], 4)} if id(row) in shares else row for row in rows]

    def _roofline(self, job: Job, _: Arrays) -> list[Plot]:
        assert self.planner
        search, choice = self.planner.built.search, self.planner.built.choice
        return list(filter(None, [roofline(search.model.outline, choice, self.graph.bus, self.predict(job))]))


def _as_array(result: typing.Any, output: Buffer) -> Words:
    """NumPy would make floats of a list that holds both signed and 64-bit unsigned integers."""
    if output.is_complex:
        return np.stack([np.real(result), np.imag(result)], axis=-1)
    if output.element_type.is_float or not isinstance(result, tuple | list):
        return np.asarray(result)
    return np.frompyfunc(int, 1, 1)(np.array(result, object))


def _tolerances(program: Program) -> dict[str, float]:
    """A float64 output is no more exact than the float32 or float16 arrays that it may come of."""
    narrow = any(buffer.type.is_float and buffer.type.width < 64 for buffer in program.buffers)
    widths = {name: output.type.width for name, output in program.outputs.items() if output.type.is_float}
    inexact = inexact_outputs(program)
    return {name: TOLERANCES[min(n, 32) if narrow else n] for name, n in widths.items() if name in inexact}


def _registers(
    names: Iterable[str], arguments: Mapping[str, Argument], defaults: Mapping[str, typing.Any]
) -> dict[str, Register]:
    """One whose name Verilog, C or a socket keeps is `NAME_in`. So is one that differs from another only in case."""
    registers, taken = {}, set(_KEPT_NAMES.split())
    for name in names:
        is_free = name not in KEYWORDS and name.lower() not in taken and not name.startswith("_")
        label = name if is_free else unique_name(f"{name.lstrip('_') or 'argument'}_in", {*taken, *arguments})
        taken.add(label.lower())
        (word,) = register(label, arguments[name].type, defaults.get(name, 0)).words
        registers[name] = next(word.registers())
    return registers


@ex.repeatable()
def design_of(
    function: Function,
    signature: inspect.Signature,
    returns: object,
    chosen: Mapping[str, typing.Any],
    platform: Platform,
    defaults: Mapping[str, object],
    sample: Arrays | None = None,
) -> Design:
    """`signature` has an `Argument` for each parameter. Only a plain function has a `sample` of its arrays."""
    bus, named = chosen["bus"], signature.parameters.items()
    unrolls, tiles = (
        {
            name.removeprefix(prefix): count
            for name, count in chosen.items()
            if name.startswith(prefix) and count
        }
        for prefix in ("unroll_", "tile_")
    )
    arguments = argument_sizes.bounded({name: each.annotation for name, each in named}, chosen)
    signature = _typed(signature, arguments)
    written = read(function, signature, returns, unrolls, plain=sample is not None)
    scalars = _registers([name for name, each in arguments.items() if not each.shape], arguments, defaults)
    for name in written.fixed:
        doc = f"Must stay {scalars[name].default}, since it decides a shape. Build again for another value"
        scalars[name] = replace(scalars[name], doc=doc)
    lengths = {
        size.name: size for each in arguments.values() for size in each.shape if isinstance(size, Register)
    }

    line = definition(inspect.unwrap(function))

    def estimate(planned: Program) -> area.AreaEstimate:
        final = finished(planned, bus, tiles, FLOAT_SUMS)
        return area.estimate(
            graph_of(function.__name__, final, final, scalars | lengths, platform, bus, line)[1]
        )

    whole = {node: scalars[name].default for name, node in written.arguments.items() if not node.format}
    example = Example(whole, {name: size.default for name, size in lengths.items()})
    budget = Budget(chosen)
    planner = Planner(budget, example, platform, bus, estimate) if budget else None
    forms = dict(transformed(written, bus, tiles, FLOAT_SUMS, plan=planner or prune))
    *_, program = forms.values()
    node, graph = graph_of(
        function.__name__,
        program,
        [each for name, each in forms.items() if name in ROUNDING][-1],
        scalars | lengths,
        platform,
        bus,
        line,
    )

    def expected(job: Job) -> Arrays:
        given = job.inputs | {name: each.shown(job.settings[each.name]) for name, each in scalars.items()}
        copies = reference.as_arguments(arguments, given)
        with np.errstate(all="ignore"):
            result = reference.run(function, signature, copies)
        results = by_name(result) | {name: copies[name] for name in program.in_place}
        return {name: _as_array(results[name], output) for name, output in program.outputs.items()}

    return ProcedureDesign(
        name=function.__name__,
        graph=graph,
        reference=expected,
        prints=written.prints,
        tolerances=_tolerances(written),
        sample=sample,
        scalars={name: each.name for name, each in scalars.items()},
        checks=program.checks,
        can_fault=node.compiled.can_fault,
        node=node,
        arguments=arguments,
        planner=planner,
        forms=functools.partial(printed_steps, forms.items()),
    )
