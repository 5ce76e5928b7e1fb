# amaranth: UnusedElaboratable=no

import re

import pytest
from amaranth.hdl import Cat, ClockDomain, Module, ResetInserter, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from kernel_bench import icarus

from tilewright.errors import InputError
from tilewright.hdl.verilog import Shared, to_verilog


class Step(wiring.Component):
    a: In(8)
    y: Out(8, init=5)

    def __init__(self, amount):
        self.amount = amount
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        nothing = Signal(range(1))
        m.d.sync += self.y.eq(self.a + self.amount + nothing)
        return m


class Chain(wiring.Component):
    """Adds 1, 1, 10 and 100 through two shared modules of the same name and an ordinary one."""

    source: In(stream.Signature(8))
    y: Out(8)

    def elaborate(self, platform):
        m, inner = Module(), Module()
        one, ten = Shared("step", Step(1)), Shared("step", Step(10))
        m.submodules.inner = ResetInserter(Signal())(inner)
        value = self.source.payload
        for shared in (one, one, ten):
            inner.submodules += shared.instance(a=value, y=(value := Signal(8)))
        inner.submodules.last = last = Step(100)
        m.d.comb += [last.a.eq(value), self.y.eq(last.y)]
        return m


class Memories(wiring.Component):
    aclk: In(1)
    address: In(2)
    y: Out(8)

    def elaborate(self, platform):
        m = Module()
        m.domains.sync = sync = ClockDomain(reset_less=True)
        m.submodules.rom = rom = Memory(shape=8, depth=4, init=[7, 8, 9, 10])
        m.submodules.ram = ram = Memory(shape=8, depth=4, init=[])
        table, write, read = rom.read_port(), ram.write_port(), ram.read_port()
        m.d.comb += [port.addr.eq(self.address) for port in (table, write, read)]
        m.d.comb += [sync.clk.eq(self.aclk), write.data.eq(table.data), write.en.eq(1), self.y.eq(read.data)]
        return m


def modules(text):
    return dict(re.findall(r"^module (\S+?)\((.*?)\);", text, re.MULTILINE | re.DOTALL))


def test_names_are_plain_and_a_shared_module_is_written_once():
    text = to_verilog(Chain(), "unit")
    assert sorted(modules(text)) == ["unit", "unit_inner", "unit_inner_last", "unit_step", "unit_step_2"]
    ports = sorted(modules(text)["unit"].split(", "))
    assert ports == ["clk", "rst", "source_payload", "source_ready", "source_valid", "y"]
    assert text.count("  unit_step ") == 2
    assert not re.search(r"\.py|\[-1:0\]|\(\*", text)
    assert text == to_verilog(Chain(), "unit")


def test_registers_power_up_unknown_and_reset_to_their_values():
    bench = """module bench; reg clk = 0, rst = 1; wire [7:0] y;
      unit dut(.clk(clk), .rst(rst), .source_payload(8'd3), .y(y));
      initial begin
        #1 $display("%b", y); clk = 1; #1 $display("%0d", y); rst = 0;
        repeat (4) begin #1 clk = 0; #1 clk = 1; end
        #1 $display("%0d", y);
      end endmodule"""
    assert icarus(to_verilog(Chain(), "unit") + bench).split() == ["xxxxxxxx", "5", "115"]


def test_only_roms_have_contents_and_a_component_may_own_its_clock():
    text = to_verilog(Memories(), "unit")
    assert sorted(modules(text)["unit"].split(", ")) == ["aclk", "address", "y"]
    assert re.findall(r"(\w+)\[\d\] = 8'h(\w+)", text) == [("rom", word) for word in "789a"]


def test_a_signed_signal_addresses_a_memory_by_its_bits():
    class Table(wiring.Component):
        address: In(signed(2))
        y: Out(8)

        def elaborate(self, platform):
            m = Module()
            m.submodules.rom = rom = Memory(shape=8, depth=4, init=[7, 8, 9, 10])
            port = rom.read_port(domain="comb")
            m.d.comb += [port.addr.eq(self.address), self.y.eq(port.data)]
            return m

    bench = """module bench; wire [7:0] y; unit dut(.address(2'b11), .y(y));
      initial #1 $display("%0d", y); endmodule"""
    assert icarus(to_verilog(Table(), "unit") + bench).split() == ["10"]


def test_a_name_that_is_not_plain_is_refused():
    with pytest.raises(InputError, match=r"such as my_filter_v, not 'my filter\.v'"):
        to_verilog(Step(1), "my filter.v")


def test_lanes_of_a_ram_that_share_an_enable_are_written_together():
    class Wide(wiring.Component):
        halves: In(2)
        word: In(64)
        y: Out(64)

        def elaborate(self, platform):
            m = Module()
            m.submodules.ram = ram = Memory(shape=64, depth=1, init=[])
            write = ram.write_port(granularity=8)
            enables = Cat(half.replicate(4) for half in self.halves)
            m.d.comb += [
                write.en.eq(enables),
                write.data.eq(self.word),
                self.y.eq(ram.read_port(domain="comb").data),
            ]
            return m

    assert re.findall(r"ram\[0\]\[(\S+)\] <=", to_verilog(Wide(), "unit")) == ["31:0", "63:32"]
