"""The adders that Yosys must not move into a 7-series DSP block.

It takes the adder before or after a multiplier into the block wherever their bits meet, and extends them to the block's
width without asking whether they wrapped, or were read with another sign. The netlist is then wrong.
"""

from collections.abc import Mapping

from tilewright.hls.kernel import ops
from tilewright.hls.kernel.cells import Cell, Edge
from tilewright.hls.kernel.graph import Node


def would_be_misread(adder: Cell, live: Mapping[Node, int]) -> bool:
    """Whether it may meet a product in any form but a whole, exact number."""
    node = adder.node
    assert node
    widest = max(min(arg.width, live[arg].bit_length()) for arg in node.args)
    before = (edge for edge in adder.outputs if _leads_to_product(edge.reader))
    after = (edge for edge in adder.inputs if _comes_from_product(edge.source))
    return any(widest >= node.width or not _is_whole(edge, edge.reader, live) for edge in before) or any(
        not _is_whole(edge, edge.source, live) for edge in after
    )


def _is_whole(edge: Edge, product: Cell, live: Mapping[Node, int]) -> bool:
    """Whether `edge` joins `product` to an adder with no wiring between, and no bit that the reader uses is cut."""
    value, reader = edge.value, edge.reader.node
    assert reader
    uncut = live[value].bit_length() >= min(value.width, live[reader].bit_length())
    return isinstance(product.op, ops.Mul) and value in reader.args and uncut


def _leads_to_product(cell: Cell) -> bool:
    pending = [cell]
    while pending and not isinstance(pending[-1].op, ops.Mul | ops.Call):
        if isinstance((cell := pending.pop()).op, ops.Delay):
            pending += [edge.reader for edge in cell.outputs]
    return bool(pending)


def _comes_from_product(cell: Cell) -> bool:
    while isinstance(cell.op, ops.Delay) and cell.inputs:
        cell = cell.inputs[0].source
    return isinstance(cell.op, ops.Mul | ops.Call)
