"""A delay of many cycles in distributed RAM."""

from amaranth.hdl import Module, Mux, Signal, Value

from tilewright.hdl.ram import lut_ram


def delay_line(m: Module, value: Value, cycles: int, enable: Value, name: str) -> Signal:
    """`value` as it was `cycles` enabled cycles ago, from a register. `cycles` is at least 3.

    Each word of a ring is read as it is overwritten. Every line counts for itself, so no address crosses the device.
    """
    m.submodules[f"{name}_line"] = ring = lut_ram(len(value), cycles - 1)
    write, read = ring.write_port(), ring.read_port(domain="comb")
    place = Signal(range(ring.depth), name=f"{name}_place")
    oldest = Signal(value.shape(), name=name, reset_less=True)
    m.d.comb += [write.addr.eq(place), write.data.eq(value), write.en.eq(enable), read.addr.eq(place)]
    with m.If(enable):
        m.d.sync += [place.eq(Mux(place == ring.depth - 1, 0, place + 1)), oldest.eq(read.data)]
    return oldest
