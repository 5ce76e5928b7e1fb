"""A design's stream ports as AXI4-Stream, for any socket that has streams."""

from dataclasses import dataclass
from typing import Literal

from amaranth.hdl import Cat, Module, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import Out

from tilewright.errors import InputError
from tilewright.hls.interface.design import Design
from tilewright.hls.values.stream_port import StreamPort

VideoPacking = Literal["bytes", "dense", "amd"]


def channel(name: str, flow: wiring.Flow, **fields: int) -> dict[str, wiring.Member]:
    members = {f"{name}{field}": flow(width) for field, width in fields.items()}
    return members | {f"{name}valid": flow(1), f"{name}ready": flow.flip()(1)}


@dataclass(frozen=True)
class AxiStreamPort:
    """A stream port on AXI4-Stream.

    With the packing `bytes`, each word is extended to whole bytes. With the others, which are those of AMD's UG934,
    words follow each other with no gap, and zeros fill the dead lanes and the top of the beat.
    """

    port: StreamPort
    is_input: bool
    packing: VideoPacking = "bytes"
    has_last: bool = True
    """A bench that stands for plain ports may have none."""

    def __post_init__(self) -> None:
        if self.port.lanes > 1 and self.item_bits < 8:
            raise InputError(
                f"A pixel of {self.port.name} has {self.item_bits} bits, so tkeep, which marks bytes, cannot tell "
                f"how many a beat holds with video_packing={self.packing}. Use one lane, or video_packing=bytes."
            )

    @property
    def prefix(self) -> str:
        return f"{'s' if self.is_input else 'm'}_axis_{self.port.name}"

    @property
    def word_bits(self) -> int:
        """From one word of `tdata` to the next."""
        width = self.port.type.width
        return width + -width % 8 if self.packing == "bytes" else width

    @property
    def order(self) -> list[int]:
        """The words of an item as `tdata` has them, from the low bits up."""
        order = list(range(self.port.type.words))
        if self.packing == "amd" and self.port.type.shape in ((3,), (4,)):
            order[:3] = 1, 2, 0
        return order

    @property
    def item_bits(self) -> int:
        return self.word_bits * self.port.type.words

    @property
    def beat_bytes(self) -> int:
        return -(-self.item_bits * self.port.lanes // 8)

    @property
    def byte_lanes(self) -> list[int]:
        """For each byte of `tdata`, the first lane that has bits in it. `tkeep` marks it if that lane is live."""
        return [8 * byte // self.item_bits for byte in range(self.beat_bytes)]

    def describe(self) -> dict[str, object]:
        """What the manifest adds to the port's own description."""
        whole = self.word_bits // 8 if self.word_bits % 8 == 0 else None
        facts = {"interface": self.prefix, "word_bytes": whole, "word_bits": self.word_bits}
        return facts | ({"video_packing": self.packing, "word_order": self.order} if self.port.video else {})

    @property
    def signature(self) -> wiring.Signature:
        """Its signals, as the source sees them."""
        fields = {"data": 8 * self.beat_bytes, "last": 1}
        fields |= {"keep": self.beat_bytes} if self.port.lanes > 1 else {}
        fields |= {"user": 1} if self.port.video else {}
        return wiring.Signature(channel("t", Out, **fields))

    def wire(self, m: Module, top: wiring.Component, core: wiring.Component) -> None:
        """Join the port of `top` to that of `core`. It takes no register, and so has no latency."""
        connect, side = (_wire_input, core.inputs) if self.is_input else (_wire_output, core.outputs)
        connect(m, self, getattr(top, self.prefix), getattr(side, self.port.name))


def stream_ports(design: Design, packing: VideoPacking) -> list[AxiStreamPort]:
    return [
        AxiStreamPort(port, is_input, packing if port.video else "bytes")
        for ports, is_input in [(design.inputs, True), (design.outputs, False)]
        for port in ports
        if isinstance(port, StreamPort)
    ]


def _wire_input(m: Module, axis: AxiStreamPort, bus: wiring.PureInterface, inner: stream.Interface) -> None:
    port, beat = axis.port, inner.payload
    places = sorted(range(port.type.words), key=axis.order.__getitem__)
    items = [_split(item, axis.word_bits) for item in _split(bus.tdata, axis.item_bits)[: port.lanes]]
    m.d.comb += [inner.valid.eq(bus.tvalid), bus.tready.eq(inner.ready), beat.last.eq(bus.tlast)]
    m.d.comb += beat.data.eq(Cat(item[place][: port.type.width] for item in items for place in places))
    if port.lanes > 1:
        # The first byte that begins inside each lane.
        marks = [bus.tkeep[-(-lane * axis.item_bits // 8)] for lane in range(port.lanes)]
        m.d.comb += beat.keep.eq(Cat(marks))
    if port.video:
        m.d.comb += beat.first.eq(bus.tuser)


def _wire_output(m: Module, axis: AxiStreamPort, bus: wiring.PureInterface, inner: stream.Interface) -> None:
    port, beat = axis.port, inner.payload
    padding = axis.word_bits - port.type.width
    items = _split(beat.data, port.type.bits)
    if port.lanes > 1 and axis.packing != "bytes":
        items = [item & live.replicate(len(item)) for item, live in zip(items, beat.keep, strict=True)]
    words = [item.word_select(word, port.type.width) for item in items for word in axis.order]
    m.d.comb += [bus.tvalid.eq(inner.valid), inner.ready.eq(bus.tready), bus.tlast.eq(beat.last)]
    m.d.comb += bus.tdata.eq(
        Cat(Cat(word, Cat([word[-1] if port.type.signed else 0] * padding)) for word in words)
    )
    if port.lanes > 1:
        m.d.comb += bus.tkeep.eq(Cat(beat.keep[lane] for lane in axis.byte_lanes))
    if port.video:
        m.d.comb += bus.tuser.eq(beat.first)


def _split(bits: Value, width: int) -> list[Value]:
    return [bits[start : start + width] for start in range(0, len(bits), width)]
