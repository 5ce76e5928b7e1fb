"""The software model of a stream graph: each node's model, on whole arrays, in turn."""

import math
from collections.abc import Mapping

import numpy as np

from tilewright.errors import InputError
from tilewright.hls.dataflow.framing import Lead
from tilewright.hls.dataflow.graph import Edge, Graph, Node, Stream
from tilewright.hls.dataflow.kernel_node import KernelNode
from tilewright.hls.design import Arrays, Clip
from tilewright.hls.expr import Settings
from tilewright.hls.streams.counts import Leads, Unbalanced, leads_out
from tilewright.hls.streams.ports import Sink, Source
from tilewright.hls.streams.process import Process
from tilewright.hls.types import Words


def run_model(
    graph: Graph, inputs: Mapping[str, Words], leads: Leads, settings: Settings
) -> tuple[Arrays, list[Clip]]:
    """Each output's tokens, of shape (*lead, *token shape), and what the casts clipped."""
    tokens: dict[Stream, Words] = {}
    outputs: Arrays = {}
    clips: list[Clip] = []
    for node in graph.nodes:
        arrays = [tokens[stream] for stream in node.inputs]
        if any(getattr(stream.order, "variable", False) for stream in node.inputs):
            leads[node] = _counted(node, arrays)
        if isinstance(node, Source):
            results = [inputs[node.port.name]]
        elif isinstance(node, Sink):
            outputs[node.port.name], results = arrays[0], []
        elif isinstance(node, Process):
            results = [node.run(arrays[0], leads[node], settings)]
        else:
            assert isinstance(node, KernelNode)
            results = _run_kernel(node, arrays, leads[node], settings, clips)
        for stream, result in zip(node.outputs, results, strict=True):
            own_rate = isinstance(node, KernelNode) and node.traced.flags
            if own_rate and not result.size:
                raise InputError(f"{node.name} gives no token at all for this input. Give it a longer one.")
            shape = (*((1, -1) if own_rate else leads_out(node, leads, settings)), *stream.type.shape)
            tokens[stream] = result.astype(stream.type.dtype, copy=False).reshape(shape)
    return outputs, clips


def _counted(node: Node, arrays: list[Words]) -> Lead:
    """The tokens that do reach `node`, where that depends on the data."""
    for port, array in enumerate(arrays):
        if array.shape[:2] != arrays[0].shape[:2]:
            raise Unbalanced((Edge(node, 0), Edge(node, port)), (arrays[0].shape[:2], array.shape[:2]))
    return arrays[0].shape[:2]


def clears_history(node: KernelNode, lead: Lead) -> bool:
    """Whether each packet or line ends in a partial beat, after which `delay` starts afresh."""
    return node.traced.stateful and lead[-1] % node.framing.lanes != 0


def _run_kernel(
    node: KernelNode, arrays: list[Words], lead: Lead, settings: Settings, clips: list[Clip]
) -> list[Words]:
    runs = math.prod(lead[:-1]) if clears_history(node, lead) else 1
    split = [array.reshape(runs, -1, *array.shape[len(lead) :]) for array in arrays]
    results = []
    for run in zip(*split, strict=True):
        outputs, clipped = node.evaluate(run, settings)
        results.append(outputs)
        clips += clipped
    return [np.stack(parts) for parts in zip(*results, strict=True)]
