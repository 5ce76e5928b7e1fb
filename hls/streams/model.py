"""The software model of a stream graph: each node's model, on whole arrays, in turn."""

import math
from collections.abc import Mapping

import numpy as np

from tilewright.hls.dataflow.framing import Lead
from tilewright.hls.dataflow.graph import Graph, Stream
from tilewright.hls.dataflow.kernel_node import KernelNode
from tilewright.hls.design import Arrays, Clip
from tilewright.hls.expr import Settings
from tilewright.hls.streams.counts import Leads, leads_out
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
            shape = (*leads_out(node, leads, settings), *stream.type.shape)
            tokens[stream] = result.astype(stream.type.dtype, copy=False).reshape(shape)
    return outputs, clips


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
