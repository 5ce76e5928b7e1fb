"""The engine's nodes, joined."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.hls.graph import Node
from tilewright.hls.graph.node import MemoryUse
from tilewright.hls.networks.engine import LONGEST, VectorOperation
from tilewright.hls.networks.hardware.activations import ActivationRam
from tilewright.hls.networks.hardware.array import MacArray
from tilewright.hls.networks.hardware.finisher import Finisher
from tilewright.hls.networks.hardware.loader import CommandLoader
from tilewright.hls.networks.hardware.part import Blueprint
from tilewright.hls.networks.hardware.sequencer import Sequencer
from tilewright.hls.networks.hardware.storer import ActivationStorer
from tilewright.hls.networks.hardware.vector import VectorUnit
from tilewright.hls.networks.hardware.wide import WideLane
from tilewright.hls.networks.hardware.writer import WriteBack
from tilewright.hls.values.expr import Expr, Register
from tilewright.hls.values.tensor import Tensor

_TURN_ROUND = 7
"""From a record's last result to the first step of the next, and from there to its read."""


class EngineNodes(NamedTuple):
    ends: Sequence[Node]
    record_latency: dict[VectorOperation, int]
    """What a record takes besides its steps, for each operation of the vector unit."""
    read_latency: int


def engine_nodes(
    blueprint: Blueprint,
    batch: Register,
    resume: Expr,
    image: Tensor,
    scratch: Tensor,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
) -> EngineNodes:
    memory = MemoryUse((*inputs, image, scratch), tuple(outputs), [(LONGEST, 1)])
    loader = CommandLoader(blueprint, memory, [image, scratch, *inputs, *outputs], batch, resume)
    weights, loads, constants, records, stores = loader.outputs
    reads, runs = Sequencer(blueprint, records).outputs
    activations = ActivationRam(blueprint, reads, loads)
    operands, seconds, words = activations.outputs
    array = MacArray(blueprint, operands, weights, runs)
    finisher = Finisher(blueprint, array.outputs[0], constants)
    vector = VectorUnit(blueprint, finisher.outputs[0], seconds, constants)
    read = blueprint.kernels.locate.latency + activations.latency
    plain = _TURN_ROUND + read + array.latency + finisher.latency
    latency = dict.fromkeys(VectorOperation, plain + vector.latency) | {VectorOperation.NONE: plain + 1}
    latency[VectorOperation.SOFTMAX] -= blueprint.kernels.combine.latency
    lanes = [WideLane(blueprint, totals, seconds) for totals in finisher.outputs[1:]]
    for lane in lanes:
        latency[VectorOperation.WIDE] = plain - finisher.latency + read + lane.latency + 1
    ends = [
        WriteBack(blueprint, *(each.outputs[0] for each in (vector, *lanes))),
        ActivationStorer(blueprint, words, stores),
    ]
    return EngineNodes(ends, latency, read + 4)
