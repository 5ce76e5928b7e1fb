"""Small designs, written directly in Amaranth, that exercise the sockets and the bench without the compiler."""

import itertools
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import wiring

from tilewright.hdl.memory_port import PortShape
from tilewright.hdl.streams import Skid, fired
from tilewright.hls.interface.design import Design, Job, Outcome, Probe
from tilewright.hls.values.expr import Register
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.tensor import Tensor, tensor
from tilewright.hls.values.types import Signed, Unsigned


class _Core(wiring.Component):
    def __init__(self, design):
        self._design = design
        super().__init__(design.signature)

    def elaborate(self, platform):
        m = Module()
        self._design.wire(m, self)
        return m


@dataclass(kw_only=True, eq=False)
class Copy(Design):
    """Copies a strided matrix, one request a row. It refuses a destination stride shorter than a row."""

    def core(self):
        return _Core(self)

    def wire(self, m, core):
        s, size = core.settings, self.read.granule
        refuse = s.dst_stride < s.columns * size
        m.d.comb += core.refused.eq(core.start & refuse)
        for port, base, stride in [(core.read, s.src, s.src_stride), (core.write, s.dst, s.dst_stride)]:
            left, address = Signal.like(s.rows), Signal.like(base)
            request = port.request
            m.d.comb += [request.valid.eq(left != 0), request.payload.address.eq(address)]
            m.d.comb += request.payload.length.eq(s.columns * size)
            with m.If(core.start & ~refuse):
                m.d.sync += [left.eq(s.rows), address.eq(base)]
            with m.If(fired(request)):
                m.d.sync += [left.eq(left - 1), address.eq(address + stride)]
        words, out = core.read.data, core.write.data
        m.d.comb += [out.valid.eq(words.valid), out.payload.eq(words.payload), words.ready.eq(out.ready)]
        m.d.comb += core.probes.eq(Cat(out.ready & ~out.valid, fired(out)))
        rows = Signal.like(s.rows)
        with m.If(core.start):
            m.d.sync += rows.eq(s.rows)
        with m.If(fired(out) & out.payload.last):
            m.d.sync += rows.eq(rows - 1)
            m.d.comb += core.done.eq(rows == 1)

    def job(self, inputs, settings, *, seed=0):
        kind = self.inputs[0].type
        shape = settings.get("rows", 4), settings.get("columns", 16)
        x = inputs.get("x", np.random.default_rng(seed).integers(0, kind.high, shape, kind.dtype))
        dense = x.shape[1] * x.itemsize
        filled = {"rows": x.shape[0], "columns": x.shape[1], "src": 0x10000, "dst": 0x800000}
        return Job({"x": x}, filled | {"src_stride": dense, "dst_stride": dense, "trim": 0} | dict(settings))

    def model(self, job):
        return Outcome({"y": job.inputs["x"].copy()})

    def predict(self, job, *, mem_latency=20, in_turn=False):
        """Exact for aligned rows of 3 words or more: the timing that the master and control block state."""
        x = job.inputs["x"]
        words = len(x) * -(-x[0].nbytes // (self.read.word_bits // 8))
        to_word = 1 if 8 * self.read.granule == self.read.word_bits else 3
        return 1 + 2 + max(mem_latency, 1) + to_word + words - 1 + 7


def copy_design(*, bus=64, granule=1, address_bits=32, lut_ram=False):
    top = (1 << address_bits) - granule
    rows, columns = Register("rows", 1, 5000, 0, "Rows"), Register("columns", 1, 6000, 0, "Elements in a row")
    src, dst = (Register(name, 0, top, multiple=granule) for name in ("src", "dst"))
    strides = [Register(f"{name}_stride", 0, 1 << 20, multiple=granule) for name in ("src", "dst")]
    shape = PortShape(bus, address_bits, 6000 * granule, granule, lut_ram)
    return Copy(
        name="copy",
        platform=Platform(address_bits=address_bits),
        inputs=(Tensor("x", Unsigned(8 * granule), (rows, columns), src, (strides[0],)),),
        outputs=(Tensor("y", Unsigned(8 * granule), (rows, columns), dst, (strides[1],)),),
        registers=(rows, columns, src, dst, *strides, Register("trim", -100, 50, -3, "Only checked")),
        probes=(Probe("starved", "The writer waits for data"), Probe("moving", "A word is copied")),
        read=shape,
        write=shape,
        reference=lambda job: {"y": job.inputs["x"]},
    )


@dataclass(kw_only=True, eq=False)
class Adder(Design):
    """Adds the register `offset`, or else 1, to every word of a stream, and wraps."""

    def core(self):
        return _Core(self)

    def wire(self, m, core):
        port, x = self.inputs[0], core.inputs.x
        m.submodules.skid = skid = Skid(port.layout)
        wiring.connect(m, skid.o, wiring.flipped(core.outputs.y))
        m.d.comb += [skid.i.valid.eq(x.valid), x.ready.eq(skid.i.ready), skid.i.payload.eq(x.payload)]
        offset = core.settings.offset if self.registers else 1
        for word in range(port.lanes * port.type.words):
            total = x.payload.data.word_select(word, port.type.width) + offset
            m.d.comb += skid.i.payload.data.word_select(word, port.type.width).eq(total)

    def job(self, inputs, settings, *, seed=0):
        port = self.inputs[0]
        shape = (*((2, 3, 7) if port.video else (50,)), *port.token_shape)
        bound = min(port.type.high, 1 << 62)
        x = np.random.default_rng(seed).integers(max(port.type.low, -bound), bound, shape)
        defaults = {r.name: r.default for r in self.registers}
        return Job({"x": inputs.get("x", x.astype(port.type.dtype))}, defaults | dict(settings))

    def model(self, job):
        kind, x = self.inputs[0].type, job.inputs["x"]
        total = x + kind.dtype.type(job.settings.get("offset", 1))
        spare = 8 * x.itemsize - kind.width
        return Outcome({"y": total if x.dtype == object else total << spare >> spare})

    def predict(self, job, *, mem_latency=20, in_turn=False):
        return len(self.inputs[0].beats(job.inputs["x"]).count) + 1


def adder_design(item=None, *, lanes=1, video=False, register=False):
    ports = [StreamPort(name, item or Signed(12), lanes, video=video) for name in "xy"]
    registers = (Register("offset", 0, 100, 5, "Added to every word"),) if register else ()
    return Adder(name="adder", platform=Platform(), inputs=ports[:1], outputs=ports[1:], registers=registers)


@dataclass(kw_only=True, eq=False)
class Mixer(Design):
    """Has stream ports and tensors. Adds `bias`, if it has that, to a packet `x`, and gives the sums as `y`.

    Its i-th output tensor gets the sums plus i. It refuses a `count` of 13.
    """

    def core(self):
        return _Core(self)

    def wire(self, m, core):
        s, x, y, read, write = core.settings, core.inputs.x, core.outputs.y, core.read, core.write
        index, total, last = Signal.like(s.count), Signal(32), Signal()
        steps = ["take", *["ask", "add"] * (len(self.inputs) - 1), "give"]
        steps += [f"{step} {output.name}" for output in self.outputs[1:] for step in ("address", "store")]
        following = dict(itertools.pairwise([*steps, "next"]))
        m.d.comb += [y.payload.data.eq(total), y.payload.last.eq(last), write.data.payload.last.eq(1)]
        m.d.comb += [read.request.payload.length.eq(4), write.request.payload.length.eq(4)]

        def step(name, mine, theirs, comb=(), sync=()):
            with m.State(name):
                m.d.comb += [mine.eq(1), *comb]
                with m.If(theirs):
                    m.d.sync += sync
                    m.next = following[name]

        def at(array, port):
            return [port.request.payload.address.eq(getattr(s, array.address.name) + 4 * index)]

        with m.FSM():
            with m.State("idle"), m.If(core.start):
                m.d.sync += index.eq(0)
                m.d.comb += core.refused.eq(s.count == 13)
                with m.If(s.count != 13):
                    m.next = "take"
            step("take", x.ready, x.valid, sync=[total.eq(x.payload.data), last.eq(x.payload.last)])
            for bias in self.inputs[1:]:
                step("ask", read.request.valid, read.request.ready, at(bias, read))
                step("add", read.data.ready, read.data.valid, sync=[total.eq(total + read.data.payload.data)])
            step("give", y.valid, y.ready)
            for number, output in enumerate(self.outputs[1:]):
                step(f"address {output.name}", write.request.valid, write.request.ready, at(output, write))
                word = write.data.payload.data.eq(total + number)
                step(f"store {output.name}", write.data.valid, write.data.ready, [word])
            with m.State("next"):
                m.d.sync += index.eq(index + 1)
                m.d.comb += core.done.eq(index + 1 == s.count)
                m.next = "take"
                with m.If(core.done):
                    m.next = "idle"

    def job(self, inputs, settings, *, seed=0):
        places = {t.address.name: 0x1000 * (n + 1) for n, t in enumerate(self.tensors)}
        settings, random = {"count": 9} | places | dict(settings), np.random.default_rng(seed)
        return Job(
            {p.name: random.integers(0, 1 << 32, settings["count"], np.uint32) for p in self.inputs}, settings
        )

    def model(self, job):
        total = sum(job.inputs.values())
        return Outcome({"y": total} | {t.name: total + np.uint32(n) for n, t in enumerate(self.outputs[1:])})

    def predict(self, job, *, mem_latency=20, in_turn=False):
        return job.settings["count"] * (mem_latency + 16)


def mixer_design(*, reads=("bias",), writes=("first", "second")):
    word, count, platform = Unsigned(32), Register("count", 1, 100, 1), Platform()
    tensors = {name: tensor(name, word, (count,), platform) for name in (*reads, *writes)}
    shape = PortShape(32, 32, 4, 4)
    return Mixer(
        name="mixer",
        platform=platform,
        inputs=(StreamPort("x", word), *(tensors[name] for name in reads)),
        outputs=(StreamPort("y", word), *(tensors[name] for name in writes)),
        registers=(count, *(each.address for each in tensors.values())),
        read=shape,
        write=shape,
    )
