"""Users' functions as generators: a typed `@kernel`, or a `@design` that connects kernels."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np
from pydantic import ConfigDict, Field, create_model

from tilewright.errors import CompileError
from tilewright.formats.documents import Json
from tilewright.hls.builder.design import GraphDesign
from tilewright.hls.builder.stream_jobs import Stimulus
from tilewright.hls.frontends.connect import stream_design
from tilewright.hls.graph import Stream
from tilewright.hls.interface.design import Arrays, Design, Generator, Job
from tilewright.hls.interface.insight import Picture, Plot
from tilewright.hls.kernel import Kernel
from tilewright.hls.kernel.pipeline import MOST_II, Multipliers
from tilewright.hls.nodes.source import MOST_LANES, Video, source
from tilewright.hls.nodes.status import Status
from tilewright.hls.values.expr import Register
from tilewright.hls.values.ieee import from_bits
from tilewright.hls.values.plain_arrays import watching
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.source import Line, definition, here
from tilewright.hls.values.symbolic import Function, by_name, tracing
from tilewright.hls.values.typed_register import TypedRegister
from tilewright.hls.values.types import Type

_COMMON: dict[str, Any] = {
    "lanes": (int, Field(1, ge=1, le=MOST_LANES, description="Items a clock on each input")),
    "channels": (int, Field(1, ge=1, le=4096, description="Interleaved signals, each with its own history")),
    "ii": (int, Field(1, ge=1, le=MOST_II, description="Cycles a beat; above 1, multipliers are shared")),
    "multipliers": (Multipliers, Field("auto", description="Where constant products go")),
}


def bus_field(default: int) -> Any:
    """The pydantic field of the `bus` parameter."""
    return Literal[32, 64, 128, 256, 512], Field(default, description="Bits of memory data bus")


@dataclass(frozen=True, kw_only=True)
class _Declared(Generator):
    """A design that other designs and kernels can still call."""

    function: Function

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return self.function(*args, **kwargs)


@overload
def design(function: Function, /) -> Generator: ...
@overload
def design(
    *,
    reference: Function | None = None,
    stimulus: Mapping[str, Stimulus] | None = None,
    memory: Sequence[str] = (),
    plots: Function | None = None,
) -> Callable[[Function], Generator]: ...
def design(
    function: Function | None = None,
    /,
    *,
    reference: Function | None = None,
    stimulus: Mapping[str, Stimulus] | None = None,
    memory: Sequence[str] = (),
    plots: Function | None = None,
) -> Generator | Callable[[Function], Generator]:
    """Make a generator of a function on streams, or of a kernel.

    An argument annotated with a type or with `Video` is an input port. One whose default is a register is that
    register. One whose default is a number, a string or a boolean is a build-time parameter. The function
    returns a stream, a tuple of them, or a dict from port names to streams.

    `reference` gives the right raw words in NumPy. It is passed, by name, whichever inputs, registers and
    parameters it asks for; inputs come as int64, or as Python integers if they are wider than 32 bits or
    an output does not fit int64. The result can still be called, as the function could.

    The ports named in `memory` are tensors, which the design reads or writes by DMA, a packet or a frame a job.
    `plots` gives the report a `Plot` or a `Picture`, or a list of them. It is passed, by name, whichever inputs,
    outputs, registers and parameters it asks for.
    """
    if function is None:
        return lambda function: _generator(function, reference, stimulus, memory, plots)
    return _generator(function, reference, stimulus, memory, plots)


def as_generator(candidate: object) -> Generator | None:
    """The generator that an object in a user's file stands for, if any."""
    if type(candidate) is Kernel and _ports(candidate.signature):
        needed = [name for name, p in candidate.signature.parameters.items() if p.default is p.empty]
        if set(needed) <= set(_ports(candidate.signature)):
            return design(candidate)
    return candidate if isinstance(candidate, Generator) else None


def _ports(signature: inspect.Signature) -> dict[str, Type | Video]:
    parameters = signature.parameters.items()
    return {
        name: p.annotation
        for name, p in parameters
        if isinstance(p.annotation, Type | Video) and p.default is p.empty
    }


def _generator(
    function: Function,
    reference: Function | None,
    stimulus: Mapping[str, Stimulus] | None,
    memory: Sequence[str],
    plots: Function | None,
) -> Generator:
    if isinstance(function, Generator):
        raise CompileError(
            f"{function.name} is a design already, so leave @design out. A procedure is its own reference, and "
            "@loop_nest takes one as `reference=`."
        )
    plain = function.function if isinstance(function, Kernel) else function
    signature = (
        function.signature if isinstance(function, Kernel) else inspect.signature(function, eval_str=True)
    )
    name, ports = plain.__name__, _ports(signature)
    defaults = {key: p.default for key, p in signature.parameters.items() if key not in ports}
    for key, default in defaults.items():
        if default is inspect.Parameter.empty:
            raise CompileError(
                f"Argument {key} of {name} needs a type, such as `{key}: Signed(16)`, or a default."
            )
    if not ports:
        raise CompileError(f"Design {name} needs an input. Give an argument a type, such as `x: Signed(16)`.")
    own: dict[str, Any] = {k: (type(v), v) for k, v in defaults.items() if isinstance(v, int | float | str)}
    for key in own:
        if key.startswith(("_", "model_")):
            raise CompileError(f"pydantic keeps names like {key} for itself. Call that parameter my_{key}.")
    parameters = create_model(
        name,
        __config__=ConfigDict(extra="forbid", frozen=True),
        **(_COMMON | ({"bus": bus_field(64)} if memory else {}) | own),
    )

    def build(p: Any, platform: Platform) -> Design:
        inputs = {key: source(key, type, lanes=p.lanes, channels=p.channels) for key, type in ports.items()}
        with tracing(), watching(plain):
            outputs = by_name(function(**inputs, **{key: getattr(p, key) for key in own}))
        if not outputs or not all(isinstance(end, Stream | Status) for end in outputs.values()):
            raise CompileError(f"Design {name} must return its output: a stream, a tuple of them, or a dict.")

        held = {key: value for key, value in defaults.items() if isinstance(value, TypedRegister | Register)}
        exact = any(end.type.high >> 63 for end in outputs.values() if isinstance(end, Stream))
        expected = reference and by_arguments(
            reference, name, list(outputs), p.model_dump(), held, exact=exact
        )
        if reference and expected and p.channels > 1:
            if "channels" not in inspect.signature(reference).parameters:
                expected = _by_channel(expected, p.channels)
        built = stream_design(
            name,
            outputs,
            platform,
            inputs=list(inputs.values()),
            reference=expected,
            stimulus=stimulus,
            plots=plots and _by_name(plots, name, p.model_dump()),
            multipliers=p.multipliers,
            ii=p.ii,
            memory=[memory] if isinstance(memory, str) else memory,
            bus=p.bus if memory else 64,
        )
        _blame(built.origin, definition(plain))
        return built

    return _Declared(
        name, (inspect.getdoc(plain) or name).splitlines()[0], parameters, build, function=function
    )


def by_arguments(
    reference: Function,
    name: str,
    outputs: Sequence[str],
    parameters: Mapping[str, object],
    held: Mapping[str, TypedRegister | Register],
    *,
    exact: bool = False,
) -> Callable[[Job], Arrays]:
    """A design's reference, from a function that names the inputs, registers and parameters that it wants."""

    # A register that no node reads is not built, and so is not among a job's settings.
    words = (word for v in held.values() for word in (v.words if isinstance(v, TypedRegister) else [v]))
    defaults = {register.name: register.default for word in words for register in word.registers()}

    def expected(job: Job) -> Arrays:
        wide = {
            key: a if a.dtype.kind == "f" else a.astype(object if exact or a.itemsize > 4 else np.int64)
            for key, a in job.inputs.items()
        }
        words: Json = {key: v.value(defaults | job.settings) for key, v in held.items()}
        known = {
            **parameters,
            **job.settings,
            **{
                key: from_bits(words[key], v.type)[()] if v.type.is_float else words[key]
                for key, v in held.items()
            },
            **wide,
        }
        result = reference(**_asked_for(reference, f"The reference of {name}", known))
        results = result if isinstance(result, tuple) else (result,)
        named = result if isinstance(result, dict) else dict(zip(outputs, results, strict=False))
        if named.keys() - set(outputs) or len(results) > len(outputs):
            given = ", ".join(map(str, result)) if isinstance(result, dict) else f"{len(results)} results"
            raise CompileError(
                f"The reference of {name} gives {given}, and the design has {', '.join(outputs)}. "
                "Return one value for each."
            )
        return named

    return expected


def _by_name(plots: Function, name: str, parameters: Json) -> Callable[[Job, Arrays], list[Plot | Picture]]:
    def figures(job: Job, outputs: Arrays) -> list[Plot | Picture]:
        known = {**parameters, **job.settings, **job.inputs, **outputs}
        made = plots(**_asked_for(plots, f"The plots function of {name}", known))
        return [made] if isinstance(made, Plot | Picture) else list(made)

    return figures


def _asked_for(function: Function, what: str, known: Json) -> Json:
    wanted = inspect.signature(function).parameters
    if missing := [key for key, a in wanted.items() if key not in known and a.default is a.empty]:
        raise CompileError(f"{what} asks for {missing[0]}, but can have: {', '.join(known)}.")
    return {key: known[key] for key in wanted if key in known}


def _blame(built: Design, line: Line) -> None:
    """Give `line` to the nodes that no line of the user's asked for: the ports, and a lone kernel."""
    assert isinstance(built, GraphDesign)
    outside = here(library=False)
    for node in built.graph.nodes:
        node.line = line if node.line == outside else node.line


def _by_channel(reference: Callable[[Job], Arrays], channels: int) -> Callable[[Job], Arrays]:
    """`reference`, run on each of the interleaved signals in turn."""

    def expected(job: Job) -> Arrays:
        tokens = min(len(array) for array in job.inputs.values() if array.size)
        parts = [
            reference(
                Job({name: array[channel::channels] for name, array in job.inputs.items()}, job.settings)
            )
            for channel in range(min(channels, tokens))
        ]
        outputs = {}
        for name in (name for name, array in parts[0].items() if np.ndim(array)):
            joined = np.concatenate([part[name] for part in parts])
            outputs[name] = joined[np.argsort(np.argsort(np.arange(len(joined)) % channels, kind="stable"))]
        return outputs

    return expected
