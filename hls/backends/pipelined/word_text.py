"""The operations on words as Python expressions, for the steps in software."""

import struct
from collections.abc import Callable, Sequence

from tilewright.hls.ir import ops

_CODES = {16: "e", 32: "f", 64: "d"}


def word_text(
    op: ops.Lane | ops.Word | ops.Funnel | ops.Blend, args: Sequence[str], name: Callable[[object], str]
) -> str:
    """`name` gives the text that stands for an object."""
    if isinstance(op, ops.Blend):
        return f"{name(op.compute)}(({', '.join(args)}))"
    if isinstance(op, ops.Funnel):
        return f"{args[0]} {'<<' if op.up else '>>'} {args[1]} * {op.step} & {(1 << op.width) - 1:#x}"
    type, width, ones = op.type, op.type.width, (1 << op.type.width) - 1
    if isinstance(op, ops.Lane):
        bits = f"{args[0]} >> {op.number * width}"
        if type.is_float:
            unpack = name(struct.Struct(f"<{_CODES[width]}").unpack)
            return f"{unpack}(({bits} & {ones}).to_bytes({width // 8}, 'little'))[0]"
        return f"(({bits}) - {type.low} & {ones}) + {type.low}" if type.signed else f"{bits} & {ones}"
    if type.is_float:
        pack = name(struct.Struct(f"<{len(args)}{_CODES[width]}").pack)
        return f"int.from_bytes({pack}({', '.join(args)}), 'little')"
    return f"sum(({''.join(f'({arg} & {ones}) << {n * width}, ' for n, arg in enumerate(args))}))"
