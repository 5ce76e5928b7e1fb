"""A network as a stream design: one kernel, whose token is a whole inference."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.networks.layers import Activation, Layer, Network
from tilewright.hls.builder.design import GraphDesign
from tilewright.hls.builder.stream_jobs import by_signal
from tilewright.hls.graph import Framing
from tilewright.hls.graph.graph import Graph
from tilewright.hls.interface.design import Arrays, Job
from tilewright.hls.interface.insight import Rate
from tilewright.hls.kernel import Array, array, cast, kernel
from tilewright.hls.networks import reference
from tilewright.hls.networks.ends import doc_of, shape_of, type_of
from tilewright.hls.networks.inputs import input_bytes
from tilewright.hls.networks.unrolled.layers import unroll_network
from tilewright.hls.nodes.sink import Sink
from tilewright.hls.nodes.source import Source
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.stream_port import MOST_BEAT_BYTES, StreamPort
from tilewright.hls.values.types import Words

MOST_OPERATIONS = 20_000
_PER_VALUE = 4
"""Rounding and clamping one value takes about as long to compile as so many products."""


@dataclass(kw_only=True, eq=False)
class UnrolledDesign(GraphDesign):
    """Its input is read as the engine's is."""

    network: Network

    def job(self, inputs: Mapping[str, Words], settings: Settings, *, seed: int = 0) -> Job:
        if "x" not in inputs:
            return super().job(inputs, settings, seed=seed)
        (x, warnings), shape = input_bytes(inputs["x"], self.network, "x"), shape_of(self.network.inputs["x"])
        if not x.size or x.shape[-len(shape) :] != shape or x.ndim > len(shape) + 2:
            raise InputError(
                f"Input x must have shape {shape}, or for several inferences one more axis in front. It has {x.shape}."
            )
        bare = x.shape == shape
        job = super().job({**inputs, "x": x[None] if bare else x}, settings, seed=seed)
        return replace(job, warnings=warnings, bare=bare)

    def rate(self) -> Rate | None:
        return Rate(1 / max(node.interval for node in self.graph.nodes), "M inferences/s")


def unrolled_design(
    name: str, network: Network, platform: Platform, *, ii: int = 1, multipliers: str = "auto"
) -> UnrolledDesign:
    """Raises `InputError`, before any work, if the network is too large."""
    if len(network.ends) > 2 or network.state:
        raise InputError(
            f"Only a network with one input, one output and no state can be unrolled. Give {name} -p arch=engine."
        )
    _check_size(name, network)
    x_type, y_type = (type_of(end)[shape_of(end)] for end in network.ends.values())

    @kernel(shallow=True)
    def infer(x: Array) -> Array:
        (y,) = unroll_network(network, [np.array(list(x.flat), object)])
        return cast(array(list(y.flat)).reshape(y_type.shape), y_type.scalar)

    def expected(job: Job) -> Arrays:
        return reference.infer_each(network, job.inputs)

    source = Source(_quantised(StreamPort("x", x_type), network.inputs["x"]), Framing())
    sink = Sink("y", infer(source.outputs[0]))
    sink.port = _quantised(sink.port, network.outputs["y"])
    graph = Graph([source, sink], platform, multipliers=multipliers, ii=ii)
    return UnrolledDesign(
        name=name, graph=graph, network=network, reference=lambda job: by_signal(graph, expected, job)
    )


def _quantised(port: StreamPort, of: Activation) -> StreamPort:
    return replace(port, doc=doc_of(of), steps=(of.scale, of.zero))


def _operations(layer: Layer) -> int:
    """Its products, or else the values that it reads; and some for each that it gives."""
    taps = math.prod(window.size) * layer.output.size if (window := getattr(layer, "window", None)) else 0
    return max(layer.macs, taps, layer.x.size) + _PER_VALUE * layer.output.size


def _check_size(name: str, network: Network) -> None:
    if (count := sum(map(_operations, network.layers))) > MOST_OPERATIONS:
        raise InputError(
            f"{name} is too large to unroll: it has {count:,} operations, and may have {MOST_OPERATIONS:,}. "
            "Use -p arch=engine."
        )
    for port, of in network.ends.items():
        if of.size > MOST_BEAT_BYTES:
            raise InputError(
                f"{name} is too large to unroll: {port} has {of.size:,} bytes, and a beat may have "
                f"{MOST_BEAT_BYTES:,}. Use -p arch=engine."
            )
