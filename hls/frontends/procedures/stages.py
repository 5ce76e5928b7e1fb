"""What a procedure does when it is called on streams: it adds a node."""

import inspect
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tilewright.hls.backends.pipelined.array_stage import ArrayStage, token_type
from tilewright.hls.backends.pipelined.float_sums import FLOAT_SUMS
from tilewright.hls.backends.pipelined.generator_stage import GeneratorStage
from tilewright.hls.backends.pipelined.stage import ELEMENT_BUS, ProcedureStage
from tilewright.hls.frontends.calls import Results
from tilewright.hls.frontends.procedures import reference
from tilewright.hls.frontends.procedures.reader import Argument, read
from tilewright.hls.graph import Framing, Stream, framing_of
from tilewright.hls.graph.regroup import in_step
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Place, Program
from tilewright.hls.nodes.gather import Gather
from tilewright.hls.transforms.place import MOST_BITS
from tilewright.hls.transforms.sequence import FOR_MEMORY, REORDERING, transformed
from tilewright.hls.values.expr import Expr
from tilewright.hls.values.source import mistake
from tilewright.hls.values.symbolic import Function
from tilewright.hls.values.typed_register import TypedRegister
from tilewright.hls.values.types import Type
from tilewright.hls.values.words import as_words


@ex.repeatable()
def as_stage(
    function: Function, signature: inspect.Signature, returns: object, given: Mapping[str, object]
) -> Stream | Results:
    """`signature` has an `Argument` for each parameter. Each of `given` is a stream, a register or a constant."""
    name = function.__name__
    arguments: dict[str, Argument] = {key: each.annotation for key, each in signature.parameters.items()}
    streams = {key: value for key, value in given.items() if isinstance(value, Stream)}
    registers = {key: TypedRegister.of(v) for key, v in given.items() if isinstance(v, TypedRegister | Expr)}
    _check(name, arguments, streams, registers)
    words = {
        key: _constant(name, key, arguments[key], value)
        for key, value in given.items()
        if key not in streams and key not in registers
    }
    constants = reference.as_arguments({key: arguments[key] for key in words}, words)
    looped = next((key for key, each in arguments.items() if each.is_stream), None)
    if looped:
        # The tokens may have fewer bits than the argument allows.
        own = signature.parameters[looped].replace(
            annotation=arguments[looped]._replace(type=streams[looped].type.scalar)
        )
        signature = signature.replace(
            parameters=[own if k == looped else p for k, p in signature.parameters.items()]
        )
    written = read(function, signature, returns, {}, constants=constants)
    left_out = FOR_MEMORY + REORDERING * bool(looped)
    *_, (_, program) = transformed(written, ELEMENT_BUS, {}, FLOAT_SUMS, without=left_out)
    for buffer in program.buffers:
        if buffer.place is Place.MEMORY or buffer.size * buffer.type.width > MOST_BITS:
            fix = "Make it smaller, or build the procedure as a design of its own, which has a memory port."
            raise mistake(
                f"Among streams, {buffer.name} must be on chip, with at most {MOST_BITS:,} bits.",
                fix,
                buffer.line,
            )
    if looped:
        outputs = GeneratorStage(name, program, streams[looped], registers).outputs
    else:
        outputs = _on_arrays(name, program, streams, registers)
    return (
        outputs[0]
        if list(program.outputs) == ["y"] or (program.in_place and not outputs[1:])
        else Results(zip(program.outputs, outputs, strict=True))
    )


def _constant(procedure: str, name: str, argument: Argument, value: object) -> object:
    if (array := np.asarray(value)).shape != argument.shape:
        raise mistake(
            f"Argument {name} of {procedure} has the shape {array.shape}.", f"Give it {argument.shape}."
        )
    return as_words(f"Argument {name}", array, argument.type)


def _check(
    procedure: str,
    arguments: Mapping[str, Argument],
    streams: Mapping[str, Stream],
    registers: Mapping[str, TypedRegister],
) -> None:
    looped = [name for name, each in arguments.items() if each.is_stream]
    if looped and list(streams) != looped:
        raise mistake(
            f"{procedure} loops over {looped[0]}, so that must be a stream, and no other argument may.",
            "Join several streams into an array with a kernel, and pass the rest as registers or constants.",
        )
    given: dict[str, Stream | TypedRegister] = {**streams, **registers}
    for name, value in given.items():
        type, shape = arguments[name].type, arguments[name].shape
        if not all(isinstance(size, int) for size in shape) or (shape and name in registers):
            raise mistake(
                f"Among streams, the array {name} of {procedure} must have a fixed shape, and cannot be a register.",
                "Give its type fixed sizes, and pass a stream or a constant.",
            )
        low, high = value.bounds if isinstance(value, TypedRegister) else (value.type.low, value.type.high)
        if not _holds(wanted := replace(type, dims=shape), value.type, low, high):  # type: ignore[arg-type]
            way = (
                f"gather(x, {shape[0]})"
                if value.type.dims == shape[1:] != shape
                else f"a kernel that gives a {wanted}"
            )
            raise mistake(
                f"Argument {name} of {procedure} is a {wanted}, and is given a {value.type}.", f"Use {way}."
            )
    orders = [framing_of(each.order, procedure) for each in streams.values()]
    if any(order != orders[0] or order.lanes > 1 for order in orders):
        raise mistake(
            f"{procedure} takes one token of each stream at a time.", "Give them one lane, and one kind."
        )
    if looped and (orders[0].video or orders[0].channels > 1):
        raise mistake(f"{procedure} yields, so it needs packets of one channel.", "Call it on such a stream.")


def _holds(wanted: Type, given: Type, low: int, high: int) -> bool:
    if wanted.is_float or given.is_float:
        return wanted == given
    return (
        given.shape == wanted.shape
        and not (given.frac or given.complex)
        and wanted.low <= low <= high <= wanted.high
    )


def _on_arrays(
    name: str, program: Program, streams: Mapping[str, Stream], registers: Mapping[str, TypedRegister]
) -> list[Stream]:
    """Where arrays have just been gathered, or may be scattered next, no register holds a whole one."""
    feeders, framing = (
        [each.node for each in streams.values()],
        framing_of(next(iter(streams.values())).order, name),
    )
    is_plain = framing == Framing() and framing.channels == 1
    counts = {
        each.consume if isinstance(each, Gather) and each.is_undone_by_scatter else 0 for each in feeders
    }
    consume = counts.pop() if is_plain and len(counts) == 1 else 0
    sources = [node.inputs[0] for node in feeders] if consume else list(streams.values())
    lengths = {token_type(buffer).dims[:1] for buffer in program.outputs.values()}
    produce = next(iter(lengths.pop()), None) if is_plain and len(lengths) == 1 else None
    joined = dict(zip(streams, in_step(sources, name), strict=True))
    node: ProcedureStage = ArrayStage(name, program, joined, registers, consume or 1, produce)
    if not produce:
        return node.outputs
    gathers = [Gather(output, produce, False, None) for output in node.outputs]
    for each in gathers:
        each.is_implied = True
    return [each.outputs[0] for each in gathers]
