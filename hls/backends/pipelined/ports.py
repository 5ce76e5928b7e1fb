"""The graph of a program: its node, between a load for each input and a store for each output."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate

from tilewright.errors import CompileError
from tilewright.hdl.keywords import KEYWORDS
from tilewright.hls.backends.pipelined.beats import BeatPlan
from tilewright.hls.backends.pipelined.compiled import compile_program
from tilewright.hls.backends.pipelined.direct import DirectLoad, DirectStore
from tilewright.hls.backends.pipelined.node import ProcedureNode
from tilewright.hls.backends.pipelined.residents import residents_of
from tilewright.hls.graph import Stream
from tilewright.hls.graph.graph import Graph
from tilewright.hls.graph.node import MemoryUse
from tilewright.hls.ir.form import Buffer, Place, Program
from tilewright.hls.nodes.stream_dma import StreamLoad, StreamStore
from tilewright.hls.transforms.place import LINE_BYTES
from tilewright.hls.values.expr import Expr, Register
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.source import Line
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.tensor import Tensor, tensor
from tilewright.hls.values.types import Unsigned
from tilewright.hls.values.words import unique_name


def tensor_of(program: Program, name: str, buffer: Buffer, platform: Platform, *, loading: bool) -> Tensor:
    """An output in place has the name and the address register of its input."""
    loading |= name in program.in_place
    type = buffer.loaded_as if loading and buffer.loaded_as else buffer.element_type
    # A name that Verilog or C keeps, or that an argument has, is not an output's in the registers and drivers.
    # Registers may not differ only in case, so of the arrays `A` and `a` the later one gets a suffix too.
    inputs = [each.name for each in program.inputs]
    earlier = inputs[: inputs.index(name)] if loading else inputs
    taken = (
        name in KEYWORDS
        or name.startswith("_")
        or name.lower() in map(str.lower, earlier)
        or (not loading and name in program.arguments)
    )
    label = f"{name.strip('_') or 'array'}_{'in' if loading else 'out'}" if taken else name
    placed = tensor(
        label, replace(type, width=8 * type.dtype.itemsize), buffer.port_shape, platform, dense=True
    )
    return replace(placed, name=name)


def graph_of(
    name: str,
    program: Program,
    plain: Program,
    registers: Mapping[str, Register],
    platform: Platform,
    bus: int,
    line: Line,
) -> tuple[ProcedureNode, Graph]:
    """`plain` is the program before it was made fast. `registers` has one for each of its arguments."""
    compiled = compile_program(program, platform, bus, platform.margin(name))
    inputs = {each: tensor_of(program, each.name, each, platform, loading=True) for each in program.inputs}
    given = {each.name: each for each in inputs.values()}
    outputs = {
        key: replace(given[key])
        if key in program.in_place
        else tensor_of(program, key, each, platform, loading=False)
        for key, each in program.outputs.items()
    }
    homes = inputs | {buffer: outputs[key] for key, buffer in program.outputs.items()}
    in_memory = [buffer for buffer in compiled.buffers if buffer.place is Place.MEMORY]
    bases: dict[Buffer, Expr] = {each: homes[each].address for each in in_memory if each in homes}
    scratch = _scratch(
        [each for each in in_memory if each not in homes], bases, platform, {*given, *outputs, *registers}
    )
    residents = residents_of(compiled, bases)

    loads = [_load(each.name, inputs[each], compiled.beats(each, loading=True)) for each in compiled.loaded]
    node = ProcedureNode(name, compiled, plain, [load.outputs[0] for load in loads], registers, residents)
    if residents:
        requests = [
            (each.shape.line * each.shape.bits // 8, each.shape.bits // 8) for each in residents.values()
        ]
        node.memory = MemoryUse((*inputs.values(), *scratch), tuple(outputs.values()), requests)
    stores = [
        _store(key, outputs[key], stream, compiled.beats(buffer, loading=False))
        for (key, buffer), stream in zip(compiled.drained.items(), node.outputs, strict=True)
    ]
    for each in (*loads, node, *stores):
        each.line = line
    tensors = (*inputs.values(), *scratch, *outputs.values())
    sizes = [size for each in tensors for size in each.shape] + [check.margin for check in program.checks]
    named = [
        *registers.values(),
        *(r for size in sizes for r in size.registers()),
        *(t.address for t in tensors),
    ]
    return node, Graph([*stores, node], platform, registers=named, bus=bus)


def _load(name: str, source: Tensor, beats: BeatPlan) -> StreamLoad:
    port = StreamPort(name, beats.type, beats.lanes)
    if beats.is_direct:
        return DirectLoad(port, source, beats)
    return StreamLoad(port, source, beats.bus, (beats.lines, beats.items), beats.chunk)


def _store(name: str, target: Tensor, stream: Stream, beats: BeatPlan) -> StreamStore:
    port = StreamPort(name, beats.type, beats.lanes)
    if beats.is_direct:
        return DirectStore(port, target, stream, beats)
    return StreamStore(port, target, beats.bus, stream, (beats.lines, beats.items), beats.chunk)


def _scratch(
    buffers: list[Buffer], bases: dict[Buffer, Expr], platform: Platform, taken: set[str]
) -> list[Tensor]:
    """The input that is only room for `buffers`, if there are any. Adds their places in it to `bases`."""
    sizes = (
        -(-each.size * each.lanes * each.element_type.dtype.itemsize // LINE_BYTES) * LINE_BYTES
        for each in buffers
    )
    *offsets, size = accumulate(sizes, initial=0)
    if size >> platform.address_bits:
        raise CompileError(
            f"{buffers[0].line}: the arrays that this makes need {size:,} bytes of memory, which is more than "
            f"{platform.address_bits} address bits reach. Make them smaller."
        )
    doc = "Room for the arrays that do not fit on chip"
    room = tensor(unique_name("scratch", taken), Unsigned(8), [size], platform, default=0, doc=doc)
    address = replace(room.address, high=room.address.high - 7, multiple=8)
    bases |= {each: address + offset for each, offset in zip(buffers, offsets, strict=True)}
    return [replace(room, address=address, scratch=True)] * bool(buffers)
