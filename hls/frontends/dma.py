"""A stream design with a load or a store in place of each of its ports, or of some."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.documents import Json
from tilewright.hls.builder import tensor_jobs
from tilewright.hls.builder.design import GraphDesign
from tilewright.hls.frontends.port_sizes import length_checks, probe_sizes, rate_checks
from tilewright.hls.graph import Node
from tilewright.hls.graph.graph import Graph
from tilewright.hls.interface.design import READING_BITS, Arrays, Design, Job, Reading
from tilewright.hls.interface.insight import Activity, Rate
from tilewright.hls.nodes.job_port import JobSink, JobSource
from tilewright.hls.nodes.nested import Nested
from tilewright.hls.nodes.source import MOST_PIXELS
from tilewright.hls.nodes.stream_dma import RingStore, StreamLoad, StreamStore
from tilewright.hls.values.expr import Check, Expr, Register, Settings, as_expr
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Unsigned, Words
from tilewright.hls.values.words import check_names, check_settings, random_words, unique_name

MOST_TOKENS, MOST_BUFFERS = (1 << 24) - 1, 1 << 16


@dataclass(kw_only=True, eq=False)
class DmaDesign(GraphDesign):
    """One job is one frame, or so many `packets` so many `laps` over, on every port of `inner`.

    That is reset between jobs.
    """

    inner: Design
    sizes: dict[StreamPort, tuple[Register, ...]]
    """The tokens of each port's packet, or the height and width of its frame."""
    packets: Register | None = None
    laps: Register | None = None

    @property
    def origin(self) -> Design:
        return self.inner

    def job(self, inputs: Mapping[str, Words], settings: Settings, *, seed: int = 0) -> Job:
        check_settings(self.registers, settings)
        own = {r.name: settings[r.name] for r in self.inner.registers if r.name in settings}
        job = self.inner.job(inputs or self._stimulus(own, settings, seed), own, seed=seed)
        fixed = job.settings | dict(settings)
        job = self._in_packets(job, fixed, repeat=not inputs) if self.packets is not None else job
        arrays = job.inputs
        if len({id(sizes) for sizes in self.sizes.values() if sizes}) > 1:
            arrays = arrays | self.inner.model(job).outputs
        for port, sizes in ((port, sizes) for port, sizes in self.sizes.items() if port.name in arrays):
            if port.holds_several(
                array := arrays[port.name][0] if self.packets is not None else arrays[port.name]
            ):
                kind = "frame" if port.video else "packet"
                raise InputError(
                    f"A job with DMA is one {kind}, and input {port.name} has shape {array.shape}. "
                    f"Give one {kind}, of shape {array.shape[1:]}"
                    + ("." if port.video else f", or build the design with -p max_packets={len(array)}.")
                )
            for size, length in zip(sizes, array.shape, strict=False):
                if fixed.setdefault(size.name, length) != length:
                    raise InputError(
                        f"{port.name} has shape {array.shape}, so {size} must be {length}, not {fixed[size.name]}."
                    )
        in_memory = {t.name: job.inputs[t.name] for t in self.tensors if t.name in job.inputs}
        placed = tensor_jobs.plan(self, {}, in_memory, fixed, seed)
        return Job(
            job.inputs | placed.inputs, placed.settings, job.warnings, bare=job.bare and self.packets is None
        )

    def _in_packets(self, job: Job, fixed: dict[str, int], *, repeat: bool) -> Job:
        """`job` with an axis for packets, whose registers go into `fixed`. With `repeat` it gets as many as are set."""
        assert self.packets is not None
        ports = self.inner.streams[: len(self.inner.inputs)]
        arrays = {p.name: a if p.holds_several(a) else a[None] for p in ports for a in [job.inputs[p.name]]}
        total, laps = len(arrays[ports[0].name]), fixed.get(self.laps.name, 1) if self.laps is not None else 1
        if repeat:
            total = fixed.get(self.packets.name, min(3, self.packets.high)) * laps
            if total * max(array.nbytes for array in arrays.values()) > tensor_jobs.MOST_BYTES:
                raise InputError(
                    f"A job of {total:,} such packets is over the 1 GiB that the model may use. Set fewer."
                )
            arrays = {
                name: np.stack([np.roll(a[0], n, 0) for n in range(total)]) for name, a in arrays.items()
            }
        packets = fixed.setdefault(self.packets.name, max(total // laps, 1))
        laps = fixed.setdefault(self.laps.name, max(total // packets, 1)) if self.laps is not None else 1
        if packets * laps != total:
            product = f"{self.packets} x {self.laps}" if self.laps is not None else self.packets
            raise InputError(
                f"The input has {total} packets, so {product} must be {total}, not {packets * laps}."
            )
        return replace(job, inputs=arrays)

    def rate(self) -> Rate | None:
        """That of the design inside, or less if the bus cannot carry it."""
        if (inner := self.inner.rate()) is None:
            return None
        widths = {tensor.name: tensor.type.width for tensor in self.tensors}
        bits = max(
            sum(widths.get(p.name, 0) * p.type.words * p.lanes for p in self.sizes if p in side)
            for side in (self.inner.inputs, self.inner.outputs)
        )
        return replace(
            inner, per_cycle=min(inner.per_cycle, self.inner.streams[0].lanes * self.bus_bits / bits)
        )

    def diagram(self) -> Json:
        return self.inner.diagram()

    def activity(self) -> Activity | None:
        inner = self.inner.activity()
        name = next(node.name for node in self.graph.nodes if node.inputs and node.outputs)
        return inner and replace(inner, path=("processes", name, "core", *inner.path))

    def _stimulus(self, own: Settings, settings: Settings, seed: int) -> Arrays:
        """The design's own default data for its first input, cut or repeated to the sizes that are set."""
        port, sizes = next(iter(self.sizes.items()))
        if not any(size.name in settings and size.name not in own for size in sizes):
            return {}
        array = self.inner.job({}, own, seed=seed).inputs[port.name]
        array = array[0] if port.holds_several(array) else array
        shape = (
            *(settings.get(size.name, n) for size, n in zip(sizes, array.shape, strict=False)),
            *port.token_shape,
        )
        if math.prod(shape) * array.itemsize > 1 << 30:
            raise InputError(f"Input {port.name} would have shape {shape}; a job may use 1 GiB for it.")
        if math.prod(shape) <= array.size:
            return {port.name: array.ravel()[: math.prod(shape)].reshape(shape)}
        return {port.name: random_words(np.random.default_rng(seed), port.type, shape)}


def with_dma(
    design: Design,
    bus: int = 64,
    names: Collection[str] | None = None,
    *,
    max_packets: int = 1,
    ring: bool = False,
) -> Design:
    """`design` with its stream ports, or those in `names`, as dense arrays in memory, on a bus of `bus` bits.

    A job may have up to `max_packets`. With `ring`, only the output is in memory, and a job goes round its packets.
    """
    design, ports = design.origin, design.origin.streams
    if (ring or max_packets > 1) and any(port.video for port in ports):
        raise InputError(f"A job of {design.name} is one frame of video. Leave max_packets and ring out.")
    if ring and (len(design.outputs) > 1 or set(names or ()) - {ports[-1].name}):
        raise InputError(
            f"A ring captures a design's only output, from inputs that are streams, and {design.name} has other "
            "outputs or reads memory. Leave ring out."
        )
    names = [ports[-1].name] if ring else names
    taken = {register.name for register in design.registers}
    packets = laps = filled = None
    if ring or max_packets > 1:
        doc = "Buffers in the ring, a packet each" if ring else "Packets of a job, back to back"
        packets = Register(
            unique_name("packets", taken), 1, max_packets if max_packets > 1 else MOST_BUFFERS, 1, doc
        )
    if ring:
        laps = Register(
            unique_name("laps", taken), 1, (1 << 32) - 1, 1, "Times that a job goes round the ring"
        )
        doc = "Buffers filled in this job. A write ends the job after the one that is filling"
        filled = Reading(unique_name("filled", taken), Unsigned(READING_BITS), 0, doc)
    outer = () if packets is None else (packets,)
    check_names("port", names or (), [port.name for port in ports])
    existing, probed = {register.name: register for register in design.registers}, probe_sizes(design)
    sizes = {ports[0]: _size_registers(ports[0], existing, first=True)}
    for port in ports[1:]:
        alike = probed and all(each[port.name] == each[ports[0].name] for each in probed)
        if alike and port.video == ports[0].video:
            sizes[port] = sizes[ports[0]]
        else:
            # A packet that leaves by a stream port ends with its `tlast`.
            needed = port.video or port in design.inputs or names is None or port.name in names
            sizes[port] = _size_registers(port, existing, first=False) if needed else ()
    tensors = {
        port: _tensor(port, (*outer, *sizes[port]), design)
        for port in ports
        if names is None or port.name in names
    }

    def lines(port: StreamPort) -> Expr:
        counts = sizes[port][:1] if port.video else [count for count in (packets, laps) if count is not None]
        return as_expr(math.prod(counts))

    count = len(design.inputs)
    loads = [
        StreamLoad(p, tensors[p], bus) if p in tensors else JobSource(p, lines(p), sizes[p][-1])
        for p in ports[:count]
    ]
    nested = Nested(design, [load.outputs[0] for load in loads])
    stores: list[Node] = [
        JobSink(port, lines(port), stream)
        if port not in tensors
        else StreamStore(port, tensors[port], bus, stream)
        if laps is None or filled is None
        else RingStore(port, tensors[port], bus, stream, laps, filled)
        for port, stream in zip(ports[count:], nested.outputs, strict=True)
    ]
    registers = [
        *design.registers,
        *(r for own in sizes.values() for r in own),
        *(t.address for t in tensors.values()),
        *(register for register in (packets, laps) if register is not None),
    ]
    checks = [
        *rate_checks(probed, {port.name: own[0] for port, own in sizes.items() if own and not port.video})
    ]
    if packets is not None:
        # A lone packet may end within a group of a rate change. Several would give outputs of different lengths.
        several = packets > 1 if laps is None else (packets > 1) | (laps > 1)
        checks += length_checks(probe_sizes(design, 2), ports[0].name, sizes[ports[0]][0], several)
    if ring:
        what = f"The remainder of a buffer's bytes by {bus // 8}"
        fix = "Make each packet whole words of the bus."
        checks.append(Check(tensors[ports[-1]].strides[0] % (bus // 8), as_expr(0), what, fix))

    def reference(job: Job) -> Arrays:
        assert design.reference
        outputs = design.reference(nested.own_job(job))
        last_lap = slice(-packets.value(job.settings) if packets is not None else None, None)
        return outputs | {ports[-1].name: outputs[ports[-1].name][last_lap]}

    return DmaDesign(
        name=design.name,
        graph=Graph(stores, design.platform, registers=registers, bus=bus),
        probes=tuple(probe for probe in design.probes if not probe.events),
        readings=design.readings,
        reference=reference if design.reference else None,
        macs=design.macs,
        job_macs=lambda job: design.work(nested.own_job(job)),
        software=None if outer else design.software,
        checks=tuple(checks),
        ring=filled,
        packets=packets,
        laps=laps,
        inner=design,
        sizes=sizes,
    )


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
    if port.type.width > 64:
        raise InputError(
            f"DMA moves words of at most 64 bits, and port {port.name} has {port.type.width}. "
            "Cast it to 64 bits or fewer."
        )
    size = port.type.dtype.itemsize
    doc = f"Byte address of the first element of {port.name}"
    top = (1 << design.platform.address_bits) - size
    address = Register(f"{port.name}_address", 0, top, doc=doc, multiple=size)
    shape = (*sizes, *map(as_expr, port.token_shape))
    strides: list[Expr] = [as_expr(size)]
    for length in shape[:0:-1]:
        strides.insert(0, length * strides[0])
    kind = replace(port.type.scalar, width=8 * size)
    return Tensor(port.name, kind, shape, address, tuple(strides[:-1]), doc=port.doc, steps=port.steps)
