"""`@procedure`: from a plain function to a memory design."""

import functools
import inspect
import typing
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from pydantic import ConfigDict, Field, create_model

from tilewright.errors import InputError
from tilewright.formats.documents import Json
from tilewright.hls.backends.pipelined.node import ProcedureNode
from tilewright.hls.backends.pipelined.ports import graph_of
from tilewright.hls.builder import tensor_jobs
from tilewright.hls.builder.design import GraphDesign
from tilewright.hls.frontends.declare import bus_field
from tilewright.hls.frontends.procedures import reference
from tilewright.hls.frontends.procedures.reader import read
from tilewright.hls.frontends.procedures.stimulus import tamer
from tilewright.hls.frontends.procedures.syntax import loop_names
from tilewright.hls.interface.design import Arrays, Design, Generator, Job
from tilewright.hls.ir.printer import printed_steps
from tilewright.hls.kernel.trace import signature_of
from tilewright.hls.transforms.sequence import transformed
from tilewright.hls.values.expr import Register, Settings
from tilewright.hls.values.ieee import native_dtype
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.source import definition, mistake
from tilewright.hls.values.symbolic import Function, by_name
from tilewright.hls.values.typed_register import register
from tilewright.hls.values.types import Type, Words
from tilewright.hls.values.words import as_words, random_words

TRIAL_STEPS = 2_000_000
"""How long a loop that depends on data may run, on data that is being tried for the default job."""


@dataclass(frozen=True, kw_only=True)
class Procedure(Generator):
    """Calling it runs the undecorated function, on NumPy copies of the arguments."""

    function: Function
    signature: inspect.Signature

    @property
    def types(self) -> dict[str, Type]:
        return {name: parameter.annotation for name, parameter in self.signature.parameters.items()}

    @property
    def returns(self) -> object:
        declared = self.signature.return_annotation
        return typing.get_args(declared) if typing.get_origin(declared) is tuple else declared

    def __call__(self, *args: object, **options: object) -> typing.Any:
        bound = self.signature.bind(*args, **options)
        bound.apply_defaults()
        for name, value in bound.arguments.items():
            if np.shape(value) != self.types[name].dims:
                raise InputError(
                    f"Argument {name} must have shape {self.types[name].dims}, not {np.shape(value)}."
                )
        given = {
            name: as_words(f"Argument {name}", np.asarray(v), self.types[name])
            for name, v in bound.arguments.items()
        }
        return reference.run(self.function, self.signature, given)


def procedure(function: Function) -> Procedure:
    """Make a memory design of a function with loops, branches and arrays. See docs/procedures.md.

    An argument annotated with an array type is an input in memory, and one with a scalar type a register.
    """
    line = definition(inspect.unwrap(function))
    signature = signature_of(function, line)
    for name, parameter in signature.parameters.items():
        type = parameter.annotation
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
        if type.dims and parameter.default is not parameter.empty:
            raise mistake(f"The array {name} cannot have a default.", "Make it a global constant.", line)
    fields: dict[str, typing.Any] = {"bus": bus_field(64)}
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
    made = Procedure(
        function.__name__,
        (inspect.getdoc(function) or function.__name__).splitlines()[0],
        create_model(function.__name__, __config__=config, **fields),
        lambda chosen, platform: _design(made, chosen.model_dump(), platform),
        function=function,
        signature=signature,
    )
    return made


@dataclass(kw_only=True, eq=False)
class ProcedureDesign(GraphDesign):
    node: ProcedureNode

    def job(self, inputs: Mapping[str, Words], settings: Settings, *, seed: int = 0) -> Job:
        """Random subscripts and bounds seldom suit a program, so missing inputs are made tamer until they do."""
        compiled, rng = self.node.compiled, np.random.default_rng(seed)
        types = {
            array.name: (array.loaded_as or array.type, array.sizes) for array in compiled.program.inputs
        }
        given = {n: as_words(f"Input {n}", a, types[n][0]) if n in types else a for n, a in inputs.items()}
        drawn = {name: random_words(rng, *types[name]) for name in types if name not in inputs}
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
        for small, arrays, data in tamer(drawn, {name: types[name][0] for name in drawn}):
            if not failure(job := planned(arrays), TRIAL_STEPS if small else TRIAL_STEPS // 10):
                taken = "; ".join(f"{name} is {words}" for name, words in data.items())
                return replace(job, data=data, warnings=(f"{told} So in this run {taken}.",))
        return replace(
            whole,
            warnings=(
                f"{told} Tamer data fails too, or gives only zeros. Give your own, as in --in {min(drawn)}=FILE.",
            ),
        )

    def loops(self) -> list[Json]:
        return [row for profile in self.node.profiles for row in profile.loops(self.node.compiled)]


def _as_array(result: object, type: Type) -> Words:
    """NumPy would make floats of a list that holds both signed and 64-bit unsigned integers."""
    if type.is_float or not isinstance(result, tuple | list):
        return np.asarray(result)
    return np.frompyfunc(int, 1, 1)(np.array(result, object))


def _design(source: Procedure, chosen: Mapping[str, int], platform: Platform) -> Design:
    bus = chosen["bus"]
    unrolls, tiles = (
        {
            name.removeprefix(prefix): count
            for name, count in chosen.items()
            if name.startswith(prefix) and count
        }
        for prefix in ("unroll_", "tile_")
    )
    forms = dict(transformed(read(source.function, source.signature, source.returns, unrolls), bus, tiles))
    *_, program = forms.values()
    registers: dict[str, Register] = {}
    for name in program.arguments:
        default = source.signature.parameters[name].default
        (word,) = register(
            name, source.types[name], 0 if default is inspect.Parameter.empty else default
        ).words
        registers[name] = next(word.registers())

    line = definition(inspect.unwrap(source.function))
    node, graph = graph_of(
        source.name, program, forms.get("bound", forms["as written"]), registers, platform, bus, line
    )

    def expected(job: Job) -> Arrays:
        given = job.inputs | {name: each.shown(job.settings[name]) for name, each in registers.items()}
        with np.errstate(all="ignore"):
            results = by_name(reference.run(source.function, source.signature, given))
        return {name: _as_array(value, program.outputs[name].type) for name, value in results.items()}

    return ProcedureDesign(
        name=source.name,
        graph=graph,
        reference=expected,
        can_fault=node.compiled.can_fault,
        node=node,
        forms=functools.partial(printed_steps, forms.items()),
    )
