"""The operations of a step that the kernel compiler builds: products, floats, divisions and users' kernels."""

import functools
from collections.abc import Hashable, Mapping, Sequence

from amaranth.hdl import Const, Value

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node, Operation, is_shift, ordered
from tilewright.hls.ir.wires import fit
from tilewright.hls.kernel import Pipeline, cast, compile_kernel
from tilewright.hls.kernel import Value as Signal
from tilewright.hls.kernel.cells import Cell
from tilewright.hls.kernel.trace import kernel_of
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.source import built_in
from tilewright.hls.values.types import Type


def needs_operator(op: Operation) -> bool:
    return isinstance(op, ops.Apply | ops.Mul) or (
        isinstance(op, ops.Linear) and not all(map(is_shift, op.factors))
    )


def operator_of(op: Operation, operands: tuple[Type | Node, ...], bits: int, platform: Platform) -> Pipeline:
    """Each operand is the type of a port, or a constant. The result has the low `bits`."""
    if isinstance(op, ops.Apply) and op.is_general:
        operands = tuple(each if isinstance(each, Type) else each.type for each in operands)
    return _compiled(op, operands, bits, platform)


@functools.lru_cache(maxsize=256)
def _compiled(op: Operation, operands: tuple[Type | Node, ...], bits: int, platform: Platform) -> Pipeline:
    ports = {f"a{n}": operand for n, operand in enumerate(operands) if isinstance(operand, Type)}

    def function(*given: Signal) -> Signal:
        signals = iter(given)
        args = [
            next(signals) if isinstance(o, Type) else cast(o.value, o.format) if o.format else o.low
            for o in operands
        ]
        return (op.traced(*args) if isinstance(op, ops.Apply) else op.compute(args)).raw.bits(0, bits)

    name = op.name if isinstance(op, ops.Apply) else "multiply"
    return built_in(lambda: compile_kernel(kernel_of(name, list(ports), function).trace(ports), platform))


@functools.lru_cache(maxsize=256)
def logic_delay(operator: Pipeline) -> float | None:
    """The nanoseconds through an operator that needs no register, as a comparison of floats does. Else None."""
    if operator.bodies or operator.dsps:
        return None
    done: dict[Cell, float] = {}
    cones: dict[Cell, set[Hashable]] = {}
    """For each gate of one bit, the inputs of the LUT that ends in it. Synthesis merges such gates while they fit."""
    for cell in operator.schedule.cells[:-1]:
        if cell.timing.latency or isinstance(cell.op, ops.Lookup):
            return None
        edges = sorted(cell.inputs, key=lambda edge: -done[edge.source])
        starts = [done[edge.source] for edge in edges]
        if isinstance(cell.op, ops.Bitwise | ops.Select) and cell.node and cell.node.width == 1:
            cones[cell] = {(edge.source, edge.mask) for edge in edges}
            for n, edge in ((n, edge) for n, edge in enumerate(edges) if edge.source in cones):
                wider = cones[cell] - {(edge.source, edge.mask)} | cones[edge.source]
                if len(wider) <= operator.target.lut_inputs:
                    cones[cell], starts[n] = wider, starts[n] - edge.source.timing.delay
        done[cell] = max(starts, default=0) + cell.timing.delay
    delay = max(done.values(), default=0)
    return delay if delay <= operator.budget else None


def as_logic(operator: Pipeline, operands: Mapping[str, Value]) -> Value:
    """An operator that has a `logic_delay`, without its registers."""
    values: dict[Node, Value] = {}
    for node in ordered(operator.graph):
        if node.is_const or not (width := operator.bits(node)):
            values[node] = Const(node.low)
        else:
            args: Sequence[Value] = [values[arg] for arg in node.args]
            word = (
                operands[node.op.name] if isinstance(node.op, ops.Input) else node.op.logic(node, args, width)
            )
            values[node] = fit(word, width, node.signed)
    return values[operator.graph[0]]
