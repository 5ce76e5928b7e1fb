"""A stream design between DMA engines, as a memory design."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from amaranth.lib import wiring

from tilewright.errors import InputError
from tilewright.hdl.memory_port import PortShape
from tilewright.hls.design import Arrays, Design, Job, Outcome, Probe
from tilewright.hls.dma.core import DmaCore
from tilewright.hls.dma.engines import CHUNK_WORDS, Channel
from tilewright.hls.expr import Expr, Register, Settings, as_expr
from tilewright.hls.memory.jobs import plan_job
from tilewright.hls.stream_port import StreamPort
from tilewright.hls.streams.counts import count_tokens, fitting_frames, shortest_packets, sources_of
from tilewright.hls.streams.design import StreamDesign
from tilewright.hls.streams.jobs import holds_several
from tilewright.hls.streams.ports import MOST_PIXELS, Sink, Source
from tilewright.hls.tensor import Tensor
from tilewright.hls.types import Words
from tilewright.hls.words import check_settings, random_words

MOST_TOKENS = (1 << 24) - 1
PROBES = (
    Probe("load_stall", "Cycles in which the design would have taken a beat that had not been read yet"),
    Probe("store_stall", "Cycles in which a result waited because the store was behind"),
)
_FIXED_CYCLES = 22
"""The start, the registers on the way in and out, and the last write response."""

Sizes = dict[str, tuple[int, ...]]


@dataclass(kw_only=True, eq=False)
class DmaDesign(Design):
    """One job is one packet, or one frame, on every port of `inner`, which is reset between jobs."""

    inner: Design
    sources: list[Channel]
    sinks: list[Channel]

    @property
    def origin(self) -> Design:
        return self.inner

    def core(self) -> wiring.Component:
        return DmaCore(self, self.inner, self.sources, self.sinks)

    def job(self, inputs: Mapping[str, Words], settings: Settings, *, seed: int = 0) -> Job:
        check_settings(self.registers, settings)
        own = {r.name: settings[r.name] for r in self.inner.registers if r.name in settings}
        job = self.inner.job(inputs or self._stimulus(own, settings, seed), own, seed=seed)
        for channel in self.sources:
            if holds_several(channel.port, array := job.inputs[channel.port.name]):
                kind = "frame" if channel.port.video else "packet"
                raise InputError(
                    f"A job with DMA is one {kind}, and input {channel.port.name} has shape {array.shape}. "
                    f"Give one {kind}, of shape {array.shape[1:]}."
                )
        arrays = job.inputs | self.inner.model(job).outputs if self._free_sizes() else job.inputs
        fixed = job.settings | dict(settings)
        for channel in (*self.sources, *self.sinks):
            if (found := arrays.get(channel.port.name)) is not None:
                for size, length in zip(channel.sizes, found.shape, strict=False):
                    if fixed.setdefault(size.name, length) != length:
                        raise InputError(
                            f"{channel.port.name} has shape {found.shape}, so {size} must be {length}, "
                            f"not {fixed[size.name]}."
                        )
        tensors = [c.tensor for c in self.sources], [c.tensor for c in self.sinks]
        return plan_job(tensors, self.registers, {}, (), (job.inputs, fixed), seed)

    def model(self, job: Job) -> Outcome:
        return self.inner.model(self._inner_job(job))

    def predict(self, job: Job, *, mem_latency: int = 20) -> int:
        assert self.write
        read, written = (
            sum(-(-8 * c.tensor.span(job.settings)[1] // self.write.word_bits) for c in side)
            for side in (self.sources, self.sinks)
        )
        # A chunk is written once it is whole, and several inputs take turns by the chunk.
        first = min(read, CHUNK_WORDS * len(self.sources)) * (len(self.sources) - 1) // len(self.sources)
        last = min(written, CHUNK_WORDS * len(self.sinks))
        busy = max(self.inner.predict(self._inner_job(job)) + first, read, written + written // 16)
        return _FIXED_CYCLES + mem_latency + busy + last

    def work(self, job: Job) -> int | None:
        return self.inner.work(self._inner_job(job))

    def report(self) -> dict[str, Any]:
        return self.inner.report()

    def expected(self, job: Job) -> Arrays:
        assert self.inner.reference
        return self.inner.reference(self._inner_job(job))

    def _inner_job(self, job: Job) -> Job:
        return Job(job.inputs, {r.name: job.settings[r.name] for r in self.inner.registers})

    def _free_sizes(self) -> bool:
        """Whether some output has size registers of its own."""
        return any(sink.sizes != self.sources[0].sizes for sink in self.sinks)

    def _stimulus(self, own: Settings, settings: Settings, seed: int) -> Arrays:
        """The design's own default data for its first input, cut or repeated to the sizes that are set."""
        first = self.sources[0]
        if not any(size.name in settings and size.name not in own for size in first.sizes):
            return {}
        array = self.inner.job({}, own, seed=seed).inputs[first.port.name]
        array = array[0] if holds_several(first.port, array) else array
        lead = [settings.get(size.name, n) for size, n in zip(first.sizes, array.shape, strict=False)]
        shape = (*lead, *first.port.token_shape)
        if math.prod(shape) * array.itemsize > 1 << 30:
            raise InputError(f"Input {first.port.name} would have shape {shape}; a job may use 1 GiB for it.")
        if math.prod(shape) <= array.size:
            return {first.port.name: array.ravel()[: math.prod(shape)].reshape(shape)}
        return {first.port.name: random_words(np.random.default_rng(seed), first.port.type, shape)}


def with_dma(design: Design, bus: int = 64) -> Design:
    """`design` with each stream replaced by a dense array in memory, on a bus of `bus` bits."""
    if design.uses_memory:
        return design
    ports = [port for port in (*design.inputs, *design.outputs) if isinstance(port, StreamPort)]
    existing = {register.name: register for register in design.registers}
    probed = list(_probe_sizes(design))
    channels: list[Channel] = []
    for port in ports:
        if port.type.width > 64:
            raise InputError(
                f"DMA moves words of at most 64 bits, and port {port.name} has {port.type.width}. "
                "Cast it to 64 bits or fewer."
            )
        alike = probed and all(sizes[port.name] == sizes[ports[0].name] for sizes in probed)
        if channels and alike and port.video == ports[0].video:
            sizes = channels[0].sizes
        else:
            sizes = _size_registers(port, existing, first=not channels)
        channels.append(Channel(port, _tensor(port, sizes, design), sizes))

    added = [r for c in channels for r in c.sizes] + [c.tensor.address for c in channels]
    granule = min(bus // 8, *(channel.tensor.element_bytes for channel in channels))
    shape = PortShape(bus, design.platform.address_bits, CHUNK_WORDS * bus // 8, granule)
    sources, sinks = channels[: len(design.inputs)], channels[len(design.inputs) :]
    wrapped = DmaDesign(
        name=design.name,
        platform=design.platform,
        inputs=tuple(channel.tensor for channel in sources),
        outputs=tuple(channel.tensor for channel in sinks),
        registers=tuple(dict.fromkeys((*design.registers, *added))),
        probes=(*design.probes, *PROBES),
        read=shape,
        write=shape,
        macs=design.macs,
        software=design.software,
        inner=design,
        sources=sources,
        sinks=sinks,
    )
    wrapped.reference = wrapped.expected if design.reference else None
    return wrapped


def _size_registers(
    port: StreamPort, existing: Mapping[str, Register], *, first: bool
) -> tuple[Register, ...]:
    """The first input's sizes have plain names, and are the design's own where it has them."""
    roles = {"height": "Lines", "width": "Pixels in a line"} if port.video else {"tokens": "Tokens"}
    most = MOST_PIXELS if port.video else MOST_TOKENS
    registers = []
    for role, meaning in roles.items():
        if first and port.video and role in existing:
            registers.append(existing[role])
        elif first and role not in existing:
            registers.append(Register(role, 1, most, doc=f"{meaning} of {port.name}"))
        else:
            doc = f"{meaning} of {port.name}, which must be what the design's rates give"
            registers.append(Register(f"{port.name}_{role}", 1, most, doc=doc))
    return tuple(registers)


def _tensor(port: StreamPort, sizes: tuple[Register, ...], design: Design) -> Tensor:
    size = port.type.dtype.itemsize
    doc = f"Byte address of the first element of {port.name}"
    top = (1 << design.platform.address_bits) - size
    address = Register(f"{port.name}_address", 0, top, doc=doc, multiple=size)
    shape = (*sizes, *map(as_expr, port.token_shape))
    strides: list[Expr] = [as_expr(size)]
    for length in shape[:0:-1]:
        strides.insert(0, length * strides[0])
    kind = replace(port.type.scalar, width=8 * size)
    return Tensor(port.name, kind, shape, address, tuple(strides[:-1]), doc=port.doc)


def _probe_sizes(design: Design) -> Iterator[Sizes]:
    """The sizes of every port for several inputs, with each register at its default and at its limits."""
    if not isinstance(design, StreamDesign):
        return
    graph, defaults = design.graph, {r.name: r.default for r in design.registers}
    limits = [{r.name: value} for r in design.registers for value in (r.low, r.high)]
    for settings in (defaults | change for change in ({}, *limits)):
        try:
            if sources_of(graph)[0].framing.video:
                found = [
                    next(fitting_frames(graph, settings, (1, height), range(width, 4 * width)))[0]
                    for height, width in ((24, 60), (96, 96))
                ]
            else:
                shortest = shortest_packets(graph, settings)
                found = [
                    count_tokens(graph, {s: (1, n * times) for s, n in shortest.items()}, settings)
                    for times in (1, 7)
                ]
        except InputError:
            continue
        for leads in found:
            yield {
                node.port.name: (*lead[1:-1], lead[-1] // math.prod(node.port.group))
                for node, lead in leads.items()
                if isinstance(node, Source | Sink)
            }
