"""A procedure's call of a kernel. The kernel takes and gives Python's integers, and NumPy's floats."""

import functools
from collections.abc import Mapping

from tilewright.errors import CompileError
from tilewright.hls.frontends.procedures import operators
from tilewright.hls.frontends.procedures.expressions import ExpressionReader, is_known
from tilewright.hls.frontends.procedures.kinds import FLAGS, Either, Number, is_number
from tilewright.hls.frontends.procedures.values import Raises
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.graph import Node
from tilewright.hls.kernel import Kernel
from tilewright.hls.values.ieee import native_dtype
from tilewright.hls.values.symbolic import Traceable
from tilewright.hls.values.types import Type


def call_kernel(
    reader: ExpressionReader, kernel: Kernel, args: list[Traceable], options: dict[str, Traceable]
) -> Traceable:
    given = reader.in_python(kernel.signature.bind, *args, **options).arguments
    numbers = {name: value for name, value in given.items() if is_number(value)}
    for name in given.keys() - numbers.keys():
        if not is_known(given[name]) or isinstance(kernel.signature.parameters[name].annotation, Type):
            raise reader.refuse(
                f"A procedure passes a kernel integers and floats, and {name} is neither.", "Pass elements."
            )
    outputs: dict[str, None] = {}

    @functools.cache
    def results(*case: Number) -> dict[str, Number]:
        try:
            found = _call(reader, kernel, given | dict(zip(numbers, case, strict=True)))
        except CompileError:
            if not any(isinstance(value, Either) for value in numbers.values()) or not all(
                n.term.is_const for n in case
            ):
                raise
            raise Raises(
                f"{kernel.name} does not take the number that this started as.", "Convert it."
            ) from None
        outputs.update(dict.fromkeys(found))
        return found

    # The first call finds the outputs, and makes the checks.
    reader.by_kind(lambda *case: next(iter(results(*case).values())), *numbers.values())
    named = {
        name: reader.by_kind(lambda *case, name=name: results(*case)[name], *numbers.values())
        for name in outputs
    }
    return named["y"] if list(named) == ["y"] else tuple(named.values()) if "y0" in named else named


def _call(reader: ExpressionReader, kernel: Kernel, given: Mapping[str, Traceable]) -> dict[str, Number]:
    """Each output, for arguments of one kind each. A constant integer with no annotation is no port."""
    terms, types, fixed = dict[str, Node](), dict[str, Type](), dict[str, Traceable]()
    for name, value in given.items():
        declared = kernel.signature.parameters[name].annotation
        if isinstance(declared, Type):
            terms[name], types[name] = (
                _declared(reader, f"argument {name} of {kernel.name}", value, declared),
                declared,
            )
        elif not isinstance(value, Number):
            fixed[name] = value
        elif value.term.format:
            terms[name], types[name] = value.term, value.term.format
        elif (term := reader.seen(value).word).is_const:
            fixed[name] = bool(term.low) if value.kind in FLAGS else term.low
        else:
            # A kernel takes a port of one bit for a flag, whose `~` is "not".
            terms[name], types[name] = (
                term,
                Type.holding(term.low, max(term.high, 1 if value.kind in FLAGS else 2)),
            )
    traced = kernel.trace(fixed | types)
    ports = [*types.values(), *traced.outputs.values()]
    keeps = traced.stateful or traced.flags or traced.inputs.keys() - terms.keys() or kernel.packets.flush
    if not terms or keeps or any(t.frac or t.shape for t in ports):
        raise reader.refuse(
            f"In a procedure, {kernel.name} must take data, give integers or floats, and keep no history.",
            "Return x.raw for a fraction, and keep state in the procedure.",
        )
    results = {}
    for name, type in traced.outputs.items():
        if not (dtype := native_dtype(type)) and type.is_float:
            raise reader.refuse(f"{kernel.name} gives a {type}, which NumPy lacks.", "Return a Float32.")
        term = operators.call_kernel(kernel, traced, name, [terms[port] for port in traced.inputs], fixed)
        results[name] = Number(term, dtype.type if dtype else int)
    return results


def _declared(reader: ExpressionReader, what: str, number: Number, type: Type) -> Node:
    if type.frac or type.shape or (type.is_float and not native_dtype(type)):
        raise reader.refuse(
            f"A procedure passes a kernel integers and floats, and {what} is neither.", "Pass elements."
        )
    if type.is_float:
        return reader.as_float(number, type)
    term = reader.named(reader.integer(number if number.term.format else Number(reader.seen(number).word)))
    reader.check(ex.fits(term, type), f"{what} is no {type}")
    return ex.wrap(term, type)
