"""A mistake in hand-written hardware, or in its model, gets a message and no traceback."""

import gc

import pytest
from amaranth.hdl import ClockDomain, ClockSignal, Module, Signal
from amaranth.lib import fifo, stream, wiring

from tilewright import flow
from tilewright.errors import CompileError
from tilewright.hls import Signed, custom, design

pytestmark = pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")


@pytest.fixture(autouse=True)
def _collected():
    """Amaranth warns of a half-built design as it is freed, which must not be in a later test."""
    yield
    gc.collect()


class Stage(wiring.Component):
    """A register, and whatever `more` adds to its module."""

    i: wiring.In(stream.Signature(8))
    o: wiring.Out(stream.Signature(8))

    def __init__(self, more=lambda m: None):
        self.more = more
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.i.ready.eq(~self.o.valid | self.o.ready)
        with m.If(self.i.ready):
            m.d.sync += [self.o.valid.eq(self.i.valid), self.o.payload.eq(self.i.payload)]
        return self.more(m) or m


def with_node(hardware, model=lambda words: words):
    @design
    def own(x: Signed(8)):
        return custom(x, hardware, model)

    return flow.build(own)


def register(m):
    m.d.fast += Signal().eq(1)


def clock(m):
    m.d.comb += Signal().eq(ClockSignal("fast"))


def crossing(m):
    m.submodules.queue = fifo.AsyncFIFO(width=8, depth=4, r_domain="sync", w_domain="fast")


def undriven(m):
    m.domains.fast = ClockDomain()
    register(m)


def second_sync(m):
    m.domains.sync = ClockDomain()


@pytest.mark.parametrize("more", [register, clock, crossing, undriven, second_sync])
def test_a_second_clock_domain_is_refused(more, tmp_path):
    with pytest.raises(CompileError, match=r"a clock domain of its own, `(fast|sync)`, and a design has one"):
        flow.generate(with_node(lambda: Stage(more)), tmp_path)


def test_a_domain_on_the_designs_own_clock_is_kept():
    def falling(m):
        m.domains.fast = domain = ClockDomain(clk_edge="neg")
        m.d.comb += domain.clk.eq(ClockSignal())
        register(m)

    result = flow.sim(with_node(lambda: Stage(falling)), {"x": [1, -2]}, simulator="icarus")
    assert result.passed and result.outputs["y"].tolist() == [1, -2]


@pytest.mark.parametrize(
    ("hardware", "model", "message"),
    [
        (Stage, None, "a function as its model"),
        ("Stage", abs, "a class or a function that makes its component"),
        (lambda: None, abs, "needs a stream `i` of 8 bits"),
        (lambda: Stage(lambda m: 3), abs, "`elaborate` must return its Module"),
        (Stage, lambda words: None, r"must give shape \(\d+, 1\), as an array of numbers, not None"),
        (Stage, lambda words: [[1], [1, 2]], "as an array of numbers"),
    ],
)
def test_other_mistakes_are_named(hardware, model, message, tmp_path):
    with pytest.raises(CompileError, match=message):
        flow.generate(with_node(hardware, model), tmp_path)
