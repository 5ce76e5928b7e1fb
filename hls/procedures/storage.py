"""An array in hardware: registers, or a RAM with one write port that is copied for each read port."""

from dataclasses import dataclass, field

from amaranth.hdl import Array as Choice
from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib.memory import Memory

from tilewright.hdl.ram import ram
from tilewright.hdl.verilog import is_known
from tilewright.hls.procedures.program import Array
from tilewright.hls.values.ieee import to_bits


def one_of(options: list[tuple[Value, Value]]) -> Value:
    """The value whose flag is set: the last such, or if none is, the first."""
    chosen = options[0][1]
    for flag, value in options[1:]:
        chosen = Mux(flag, value, chosen)
    return chosen


@dataclass
class Write:
    chosen: Value
    """Whether it has the port. Only `fires` waits for a stall."""
    fires: Value
    address: Value
    value: Value
    fills: bool = False


@dataclass
class ReadPort:
    """Gives `word`, and the `element` of it, a cycle after one of `users` fires, and then holds them."""

    word: Signal
    element: Signal
    users: list[tuple[Value, Value, Value]] = field(default_factory=list)
    """Whether each has the port, whether it fires, and its address."""
    newest: Signal | None = None
    """For the users that need it: `element`, or what was written there in the cycle of the read."""


class Storage:
    def __init__(self, array: Array, name: str) -> None:
        self.array, self.name, self.shape = array, name, Shape(array.type.width, array.type.signed)
        self.writes: list[Write] = []
        self.ports: list[ReadPort] = []
        self.contents = None if array.contents is None else to_bits(array.contents, array.type).tolist()
        self.loaded, self.is_loaded = (
            Signal(range(array.size + 1), name=f"{name}_loaded"),
            Signal(name=f"{name}_is_loaded"),
        )
        """Of an input, how many elements have come, and whether that is all."""
        if array.in_registers:
            places = range(array.size)
            signals = (Signal(self.shape, name=f"{name}_{n}") for n in places)
            self.registers: list[Value] = (
                [Const(n, self.shape) for n in self.contents] if self.contents else list(signals)
            )

    def element(self, address: Value) -> Value:
        """Of an array in registers."""
        spare = self.registers[-1:] * (self.array.address.high + 1 - self.array.size)
        return Value.cast(Choice(self.registers + spare)[address])

    def port(self, number: int) -> ReadPort:
        while len(self.ports) <= number:
            name = f"{self.name}_read{len(self.ports)}"
            word = Signal(self.shape.width * self.array.lanes, name=f"{name}_word")
            self.ports.append(ReadPort(word, Signal(self.shape, name=name)))
        return self.ports[number]

    def build(self, m: Module) -> None:
        array, writes = self.array, self.writes
        if array.in_registers:
            for write in writes:
                for place, register in enumerate(self.registers):
                    if not isinstance(write.address, Const) or write.address.value == place:
                        with m.If(write.fires & (write.address == place)):
                            m.d.sync += register.eq(write.value)
            return
        low, depth = (array.lanes - 1).bit_length(), -(-array.size // array.lanes)
        at, data = (
            Signal(array.address.width, name=f"{self.name}_at"),
            Signal(self.shape.width, name=f"{self.name}_data"),
        )
        enables = Signal(array.lanes, name=f"{self.name}_enables")
        if writes:
            m.d.comb += [
                at.eq(one_of([(w.chosen, w.address) for w in writes])),
                data.eq(one_of([(w.chosen, w.value) for w in writes])),
            ]
            for lane, enable in enumerate(enables):
                m.d.comb += enable.eq(Cat(w.fires & (w.fills or at[:low] == lane) for w in writes).any())
        for number, port in enumerate(self.ports):
            name = f"{self.name}_{number}"
            address, reads = Signal.like(at, name=f"{name}_address"), Signal(name=f"{name}_reads")
            m.d.comb += address.eq(one_of([(chosen, each) for chosen, _, each in port.users]))
            m.d.comb += reads.eq(Cat(fires for _, fires, _ in port.users).any())
            for lane, enable in enumerate(enables):
                if self.contents:
                    memory = Memory(
                        shape=self.shape.width,
                        depth=depth,
                        init=[n % (1 << len(data)) for n in self.contents],
                    )
                else:
                    write_port = (memory := ram(self.shape.width, depth)).write_port()
                    m.d.comb += [
                        write_port.addr.eq(at[low:]),
                        write_port.data.eq(data),
                        write_port.en.eq(enable),
                    ]
                m.submodules[f"{name}_ram{lane}"], read = memory, memory.read_port()
                m.d.comb += [read.addr.eq(address[low:]), read.en.eq(reads)]
                m.d.comb += port.word.word_select(lane, len(data)).eq(_known(m, read.data))
            which, hit, newest = (
                Signal(low, name=f"{name}_lane"),
                Signal(name=f"{name}_hit"),
                Signal.like(data, reset_less=True),
            )
            with m.If(reads):
                m.d.sync += which.eq(address[:low]) if low else []
                m.d.sync += (
                    [hit.eq(enables.any() & (at == address)), newest.eq(data)]
                    if port.newest is not None
                    else []
                )
            stored = port.word.word_select(which, len(data)) if low else port.word
            m.d.comb += port.element.eq(stored)
            m.d.comb += [] if port.newest is None else port.newest.eq(Mux(hit, newest, stored))


def _known(m: Module, word: Value) -> Value:
    """`word`, which synthesis sees through. In a simulator, one that was never written is 0 and not X.

    A step reads before it knows whether it should, and an X would spread from there to the interlocks.
    """
    return Mux(is_known(m, word), word, 0)
