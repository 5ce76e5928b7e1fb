"""The stream that a generator loops over.

In the form it is a buffer of one word. A load gives the next token with its `last` above it, and a store takes that
token. So every analysis sees that these must keep their order.
"""

import numpy as np

from tilewright.hls.frontends.procedures import arrays
from tilewright.hls.frontends.procedures.joins import joining, jump
from tilewright.hls.frontends.procedures.kinds import Kind, Number
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Meaning, Tokens
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import Buffer, Load, Place, Role, Store
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.types import Type, Unsigned

PLACE = (ex.FALSE,)
_DEFAULT = "default of next"


def stream_buffer(reader: Reader, name: str, type: Type, role: Role) -> Buffer:
    loaded_as = type if role is Role.HEAD else None
    return Buffer(name, type, (1,), reader.line, loaded_as=loaded_as, given_place=Place.REGISTERS, role=role)


def opened(reader: Reader, name: str, type: Type, kind: Kind) -> Tokens:
    head = stream_buffer(reader, name, Unsigned(type.bits + 1), Role.HEAD)
    ended = stream_buffer(reader, f"{name}_ended", Unsigned(1), Role.ENDED)
    reader.body.append(Store(ended, PLACE, reader.line, ex.FALSE))
    return Tokens(head, ended, type, kind)


def _loaded(reader: Reader, buffer: Buffer) -> Node:
    reader.body.append(Load(buffer, PLACE, reader.line, target := buffer.element()))
    return target


def has_ended(reader: Reader, tokens: Tokens) -> Node:
    return _loaded(reader, tokens.ended)


def taken(reader: Reader, tokens: Tokens) -> Meaning:
    """The next token, of a stream that has not ended."""
    word, type = _loaded(reader, tokens.head), tokens.type
    reader.body.append(Store(tokens.head, PLACE, reader.line, ex.FALSE))
    reader.body.append(Store(tokens.ended, PLACE, reader.line, ex.shr(word, type.bits)))
    lanes = (ex.make(ops.Lane(type.scalar, n), word) for n in range(type.words))
    numbers = np.empty(type.words, object)
    numbers[:] = [Number(reader.named(lane), tokens.kind) for lane in lanes]
    return arrays.array(reader, numbers.reshape(type.dims).tolist(), tokens.kind) if type.dims else numbers[0]


def next_(reader: Reader, tokens: Tokens, *default: Meaning) -> Meaning:
    with joining(reader) as end:
        if default:
            reader.names[_DEFAULT] = default[0]
            jump(reader, end, has_ended(reader, tokens))
        else:
            with joining(reader) as more:
                jump(reader, more, ex.inverse(has_ended(reader, tokens)))
                reader.check(ex.FALSE, "the packet has ended, so next() raises StopIteration")
                reader.names[_DEFAULT] = None
        reader.names[_DEFAULT] = taken(reader, tokens)
    return reader.names.pop(_DEFAULT)
