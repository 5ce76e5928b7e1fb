"""A procedure's call of a kernel. The kernel takes and gives Python's integers, and NumPy's floats."""

import functools
from collections.abc import Mapping
from typing import Any

from tilewright.errors import CompileError
from tilewright.hls.frontends.procedures import arithmetic, constants, operators
from tilewright.hls.frontends.procedures.kinds import FLAGS, Either, Number, is_number
from tilewright.hls.frontends.procedures.reference import as_returned
from tilewright.hls.frontends.procedures.refusals import Raises, Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Meaning, Names, is_known
from tilewright.hls.ir.graph import Node
from tilewright.hls.kernel import Kernel
from tilewright.hls.values.ieee import native_dtype
from tilewright.hls.values.types import Type


def call_kernel(reader: Reader, kernel: Kernel, args: list[Meaning], options: Names) -> Meaning:
    given = constants.in_python(reader, kernel.signature.bind, *args, **options).arguments
    numbers = {name: value for name, value in given.items() if is_number(value)}
    for name in given.keys() - numbers.keys():
        if not is_known(given[name]) or isinstance(kernel.signature.parameters[name].annotation, Type):
            raise _no_number(name)
    outputs: dict[str, None] = {}

    @functools.cache
    def results(*case: Number) -> dict[str, Number]:
        try:
            found = _call(reader, kernel, given | dict(zip(numbers, case, strict=True)))
        except (CompileError, Refusal) as error:
            # A name of several kinds may start as a constant that the kernel never gets, as in `total = 0`.
            several = any(isinstance(value, Either) for value in numbers.values())
            if isinstance(error, Raises) or not several or not all(n.node.is_const for n in case):
                raise
            problem = f"{kernel.name} does not take the number that this started as."
            raise Raises(problem, "Convert it.") from None
        outputs.update(dict.fromkeys(found))
        return found

    # The first call finds the outputs, and makes the checks.
    reader.by_kind(lambda *case: next(iter(results(*case).values())), *numbers.values())
    named = {
        name: reader.by_kind(lambda *case, name=name: results(*case)[name], *numbers.values())
        for name in outputs
    }
    return as_returned(named)


def _call(reader: Reader, kernel: Kernel, given: Mapping[str, Any]) -> dict[str, Number]:
    """The outputs for arguments of one kind each. A constant integer with no annotation is built into the kernel."""
    nodes, types, fixed = dict[str, Node](), dict[str, Type](), dict[str, object]()
    for name, value in given.items():
        declared = kernel.signature.parameters[name].annotation
        if isinstance(declared, Type):
            nodes[name] = _declared(reader, f"argument {name} of {kernel.name}", value, declared)
            types[name] = declared
        elif not isinstance(value, Number):
            fixed[name] = value
        elif value.node.format:
            nodes[name], types[name] = value.node, value.node.format
        elif (node := reader.seen(value).word).is_const:
            fixed[name] = bool(node.low) if value.kind in FLAGS else node.low
        else:
            # A kernel takes a port of one bit for a flag, whose `~` is "not".
            nodes[name] = node
            types[name] = Type.holding(node.low, max(node.high, 1 if value.kind in FLAGS else 2))
    traced = kernel.trace(fixed | types)
    ports = [*types.values(), *traced.outputs.values()]
    keeps = traced.stateful or traced.flags or traced.inputs.keys() - nodes.keys() or kernel.packets.flush
    if not nodes or keeps or any(t.frac or t.shape for t in ports):
        raise Refusal(
            f"In a procedure, {kernel.name} must take data, give integers or floats, and keep no history.",
            "Return x.raw for a fraction, and keep state in the procedure.",
        )
    results = {}
    for name, type in traced.outputs.items():
        if not (dtype := native_dtype(type)) and type.is_float:
            raise Refusal(f"{kernel.name} gives a {type}, which NumPy lacks.", "Return a Float32.")
        node = operators.call_kernel(kernel, traced, name, [nodes[port] for port in traced.inputs], fixed)
        results[name] = Number(node, dtype.type if dtype else int)
    return results


def _declared(reader: Reader, what: str, number: Number, type: Type) -> Node:
    if type.frac or type.shape or (type.is_float and not native_dtype(type)):
        raise _no_number(what)
    if type.is_float:
        return reader.seen(number).rounded(type)
    return reader.fitted(arithmetic.integer_or_flag(reader, number), type, f"{what} is no {type}")


def _no_number(what: str) -> Refusal:
    return Refusal(
        f"A procedure passes a kernel integers and floats, and {what} is neither.", "Pass elements."
    )
