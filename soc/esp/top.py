"""What lies between a core and ESP's accelerator ports."""

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.utils import exact_log2

from tilewright.hls.binding import Binding
from tilewright.hls.graph.derived import Derived, shape_of
from tilewright.hls.interface.design import Design
from tilewright.hls.values.expr import Register
from tilewright.hls.values.tensor import Tensor
from tilewright.soc.esp.dma import EspDma


def word_names(name: str, register: Register) -> list[str]:
    """ESP's registers have 32 bits, so a wider one is two, the low word first."""
    return [name, f"{name}_high"] if register.type.width > 32 else [name]


def wire_job(
    m: Module, top: wiring.Component, core: wiring.Component, design: Design, binding: Binding
) -> None:
    """Capture `conf_info_*` on `conf_done`, run one job through `dma`, and pulse `acc_done`.

    The core starts 2 cycles after `conf_done`, or once the derived registers have settled. `acc_done` follows 1 cycle
    after the DMA has drained. A job with an illegal register ends at once, with no DMA. ESP cannot report that, but
    `debug` shows it in simulation: bit 0 for an illegal register, and bit 1 if the core refused the job. A procedure's
    fault sets bit 6, and has its line from bit 12 up.
    """
    assert design.read and design.write
    m.submodules.dma = dma = EspDma(design.read, design.write)
    wiring.connect(m, core.read, dma.read)
    wiring.connect(m, core.write, dma.write)
    wiring.connect(m, dma.dma, wiring.flipped(top.dma))
    if design.follows_memory:
        m.d.comb += core.written.eq(dma.idle | ~dma.writing)
    written = (*design.outputs, *(tensor for tensor in design.tensors if tensor.scratch))
    for code, ports in [(dma.read_size, design.inputs), (dma.write_size, written)]:
        tensors = [port for port in ports if isinstance(port, Tensor)]
        bases = [(getattr(core.settings, t.address.name), exact_log2(t.element_bytes)) for t in tensors]
        _find_size(m, code, dma.address, bases)

    launch, illegal, refused, done = Signal(), Signal(), Signal(), Signal()
    taken, given, worked_out = {}, [], []
    for name, register in binding.registers.items():
        words = [getattr(top, f"conf_info_{each}") for each in word_names(name, register)]
        word = Cat(words) if words[1:] else words[0]
        taken[register.name] = Signal(shape_of(register.type), name=f"{name}_taken", reset_less=True)
        given.append(_is_legal(register, word.as_signed() if register.type.signed else word))
        with m.If(launch):
            m.d.sync += taken[register.name].eq(word)
    m.submodules.derived = derived = Derived(taken)
    for register in design.registers:
        value = derived(binding.derived.get(register.name, register))
        m.d.comb += getattr(core.settings, register.name).eq(value)
        if register.name in binding.derived:
            worked_out.append(_is_legal(register, value))

    m.d.comb += [derived.restart.eq(launch), top.debug.eq(Cat(illegal, refused)), top.acc_done.eq(done)]
    if design.can_fault:
        m.d.comb += [top.debug[6].eq(core.fault_line.any()), top.debug[12:].eq(core.fault_line)]
    m.d.sync += [core.start.eq(0), done.eq(0)]
    with m.FSM():
        with m.State("idle"), m.If(top.conf_done):
            m.d.comb += launch.eq(1)
            m.d.sync += [illegal.eq(~Cat(given).all()), refused.eq(0)]
            m.next = "settle"
        with m.State("settle"), m.If(derived.settled):
            with m.If(~illegal & Cat(worked_out).all()):
                m.d.sync += core.start.eq(1)
                m.next = "run"
            with m.Else():
                m.d.sync += illegal.eq(1)
                m.next = "drain"
        with m.State("run"), m.If(core.done | core.refused):
            m.d.sync += refused.eq(core.refused)
            m.next = "drain"
        with m.State("drain"), m.If(dma.idle):
            m.d.sync += done.eq(1)
            m.next = "idle"


def _find_size(m: Module, code: Signal, address: Value, tensors: list[tuple[Value, int]]) -> None:
    """Give `code` the size code of the last of `tensors`, as (base, code), that begins at or below `address`."""
    smallest = min((size for _, size in tensors), default=0)
    m.d.comb += code.eq(smallest)
    for base, size in tensors:
        if size != smallest:
            passed = [(base < other) & (other <= address) for other, rival in tensors if rival != size]
            with m.If((base <= address) & ~Cat(passed).any()):
                m.d.comb += code.eq(size)


def _is_legal(register: Register, value: Value) -> Value:
    shape = value.shape()
    least, most = -(shape.signed << shape.width - shape.signed), (1 << shape.width - shape.signed) - 1
    checks = [~value[: register.multiple.bit_length() - 1].any()] * (register.multiple > 1)
    checks += [value >= register.low] * (register.low > least)
    checks += [value <= register.high] * (register.high < most)
    return Cat(checks).all()
