"""Small stream blocks.

The handshake, which every block in Tilewright keeps: an item moves on a clock edge with `valid` and `ready`
both high. A source never waits for `ready` before it raises `valid`, and then holds `valid` and the payload
until the item moves. One cycle of reset empties a block; payload registers are not reset.
"""

from collections.abc import Callable, Sequence

from amaranth.hdl import Cat, Const, Module, Mux, ShapeLike, Signal, Value, ValueLike
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out


def fired(port: stream.Interface) -> Value:
    """High in a cycle in which an item moves."""
    return port.valid & port.ready


def link(m: Module, source: stream.Interface, sink: stream.Interface, **fields: ValueLike) -> None:
    """Connect two streams. Each field of the sink's payload is the one in `fields`, or else the source's of that name.

    A payload that has no fields is `data`, or else the source's whole payload.
    """
    m.d.comb += [sink.valid.eq(source.valid), source.ready.eq(sink.ready)]
    if not isinstance(sink.payload, data.View):
        m.d.comb += sink.payload.eq(fields.get("data", source.payload))
        return
    for name, _ in sink.payload.shape():
        m.d.comb += Value.cast(sink.payload[name]).eq(
            fields[name] if name in fields else source.payload[name]
        )


def new_stream(shape: ShapeLike, name: str) -> stream.Interface:
    return stream.Signature(shape).create(path=(name,))


def pick(choices: Sequence[Value], index: Value) -> Value:
    """`choices[index]`, as a tree of multiplexers. An index past the end gives one of the choices."""
    for bit in index:
        pairs = [choices[first : first + 2] for first in range(0, len(choices), 2)]
        choices = [pair[0] if pair[0] is pair[-1] else Mux(bit, pair[1], pair[0]) for pair in pairs]
    return choices[0]


def delayer(m: Module, advance: Value) -> Callable[[Value, str], Signal]:
    """Makes the data registers of a pipeline in `m` that moves on `advance`: give it a value and a name."""

    def later(value: Value, name: str) -> Signal:
        register = Signal(len(value), name=name, reset_less=True)
        with m.If(advance):
            m.d.sync += register.eq(value)
        return register

    return later


def delayed(m: Module, source: stream.Interface, cycles: int, name: str) -> stream.Interface:
    """The items of `source`, which is never held up, so many cycles later. The `ready` of neither is driven or read."""
    valid, payload, later = source.valid, Value.cast(source.payload), delayer(m, Const(1))
    for stage in range(1, cycles + 1):
        m.d.sync += (following := Signal(name=f"{name}_valid_s{stage}")).eq(valid)
        valid, payload = following, later(payload, f"{name}_s{stage}")
    late = new_stream(source.payload.shape(), name)
    m.d.comb += [late.valid.eq(valid), late.payload.eq(payload)]
    return late


class Pipe(wiring.Component):
    """Base of the blocks with one input stream `i` and one output stream `o` of the same shape."""

    def __init__(self, shape: ShapeLike) -> None:
        self.shape = shape
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})


class Stage(Pipe):
    """One register. Latency 1, full rate. `i.ready` follows `o.ready` in the same cycle."""

    def elaborate(self, platform: None) -> Module:
        m = Module()
        held = Signal(self.shape, reset_less=True)
        m.d.comb += [self.i.ready.eq(self.o.ready | ~self.o.valid), self.o.payload.eq(held)]
        with m.If(self.i.ready):
            m.d.sync += [self.o.valid.eq(self.i.valid), held.eq(self.i.payload)]
        return m


class Skid(Pipe):
    """Two registers. Latency 1, full rate, and no path from any input to any output."""

    def elaborate(self, platform: None) -> Module:
        m = Module()
        held = Signal(self.shape, reset_less=True)
        spare = Signal(self.shape, reset_less=True)
        spare_empty = Signal(init=1)
        m.d.comb += [self.i.ready.eq(spare_empty), self.o.payload.eq(held)]
        with m.If(spare_empty):
            m.d.sync += spare.eq(self.i.payload)
        with m.If(self.o.ready | ~self.o.valid):
            m.d.sync += [
                self.o.valid.eq(self.i.valid | ~spare_empty),
                held.eq(Mux(spare_empty, self.i.payload, spare)),
                spare_empty.eq(1),
            ]
        with m.Elif(self.i.valid):
            m.d.sync += spare_empty.eq(0)
        return m


class Fork(wiring.Component):
    """Gives each item of `i` to all of `o[0]`, `o[1]`, ... Latency 0; each output takes it when it can."""

    def __init__(self, shape: ShapeLike, ways: int) -> None:
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape)).array(ways)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        taken = Signal(len(self.o))
        served = taken | Cat(port.ready for port in self.o)
        m.d.comb += self.i.ready.eq(served.all())
        for way, port in enumerate(self.o):
            m.d.comb += [port.valid.eq(self.i.valid & ~taken[way]), port.payload.eq(self.i.payload)]
        with m.If(self.i.valid):
            m.d.sync += taken.eq(Mux(self.i.ready, 0, served))
        return m


class Join(wiring.Component):
    """Takes one item from each of `i0`, `i1`, ... at once, and gives their bits side by side. Latency 0."""

    def __init__(self, shapes: Sequence[ShapeLike]) -> None:
        members = {f"i{way}": In(stream.Signature(shape)) for way, shape in enumerate(shapes)}
        bits = sum(len(Value.cast(Signal(shape))) for shape in shapes)
        super().__init__(members | {"o": Out(stream.Signature(bits))})
        self.inputs = [getattr(self, name) for name in members]

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.d.comb += [
            self.o.valid.eq(Cat(port.valid for port in self.inputs).all()),
            self.o.payload.eq(Cat(port.payload for port in self.inputs)),
        ]
        m.d.comb += [port.ready.eq(fired(self.o)) for port in self.inputs]
        return m


def rejoin_frames(m: Module, ports: Sequence[stream.Interface], joined: Sequence[stream.Interface]) -> None:
    """Connects each of the video `ports` to an input of a join, and brings them into step at each frame. Latency 0.

    A port that shows `first` before the others repeats that beat, with the `last` of one that lags, until they show
    it too. A port that has never shown `first` is taken not to drive it.
    """
    locked = Signal(len(ports))
    firsts = Cat(port.payload.first for port in ports)
    lagging = locked & ~firsts
    last = Cat(port.payload.last for port in ports) & lagging
    with m.If(fired(joined[0])):
        m.d.sync += locked.eq(locked | firsts)
    for port, way in zip(ports, joined, strict=True):
        link(m, port, way)
        with m.If(port.payload.first & lagging.any()):
            m.d.comb += [port.ready.eq(0), way.payload.first.eq(0), way.payload.last.eq(last.any())]
