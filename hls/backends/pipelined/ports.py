"""The graph of a program: its node, between a load for each input and a store for each output."""

from collections.abc import Mapping
from dataclasses import replace

from tilewright.hdl.keywords import KEYWORDS
from tilewright.hls.backends.pipelined.compiled import compile_program
from tilewright.hls.backends.pipelined.node import ProcedureNode
from tilewright.hls.graph.graph import Graph
from tilewright.hls.ir.form import Buffer, Program
from tilewright.hls.nodes.stream_dma import StreamLoad, StreamStore
from tilewright.hls.values.expr import Register
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.source import Line
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.tensor import Tensor, tensor


def tensor_of(program: Program, name: str, buffer: Buffer, platform: Platform, *, loading: bool) -> Tensor:
    """An output in place has the name and the address register of its input."""
    loading |= name in program.in_place
    type = buffer.loaded_as if loading and buffer.loaded_as else buffer.type
    # A name that Verilog or C keeps, or that an argument has, is not an output's in the registers and drivers.
    taken = name in KEYWORDS or (
        not loading and name in (*program.arguments, *(each.name for each in program.inputs))
    )
    label = f"{name}_{'in' if loading else 'out'}" if taken else name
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
    compiled = compile_program(program, platform, bus)

    def ends(name: str, buffer: Buffer, *, loading: bool) -> tuple[StreamPort, Tensor]:
        type = buffer.loaded_as if loading and buffer.loaded_as else buffer.type
        port = StreamPort(name, type, compiled.lanes(buffer, loading=loading))
        return port, tensor_of(program, name, buffer, platform, loading=loading)

    loads = [StreamLoad(*ends(each.name, each, loading=True), bus, each.size) for each in program.inputs]
    node = ProcedureNode(name, compiled, plain, [load.outputs[0] for load in loads], registers)
    stores = [
        StreamStore(*ends(key, buffer, loading=False), bus, stream, buffer.size)
        for (key, buffer), stream in zip(program.outputs.items(), node.outputs, strict=True)
    ]
    for each in (*loads, node, *stores):
        each.line = line
    return node, Graph(stores, platform, registers=list(registers.values()), bus=bus)
