# amaranth: UnusedElaboratable=no
"""What a user's own component may hold beyond plain logic, and what it may not."""

import pytest
from amaranth.hdl import Assert, ClockDomain, Const, Format, Instance, IOPort, Module, Print, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from kernel_bench import icarus

from tilewright.errors import CompileError
from tilewright.hdl.verilog import is_known, to_verilog


def written(body):
    class Unit(wiring.Component):
        a: In(4)
        y: Out(4, init=9)

        def elaborate(self, platform):
            body(m := Module(), self.a, self.y)
            return m

    return to_verilog(Unit(), "unit")


def printed(verilog, steps, ports=""):
    bench = f"""module bench; reg clk = 0, rst = 0; reg [3:0] a = 0; wire [3:0] y;
      unit dut(.a(a), .y(y){ports}); initial begin {steps} end endmodule"""
    return icarus(verilog + bench).splitlines()


def test_a_domain_keeps_its_edge_and_its_asynchronous_reset():
    def body(m, a, y):
        m.domains.own = own = ClockDomain(clk_edge="neg", async_reset=True)
        m.d.comb += [own.clk.eq(a[0]), own.rst.eq(a[1])]
        m.d.own += y.eq(y + 1)

    steps = "".join(f'#1 a = {a}; #1 $display("%0d", y);' for a in (2, 0, 1, 0, 1, 3))
    assert printed(written(body), steps) == ["9", "9", "9", "10", "10", "9"]


def test_an_instance_takes_its_parameters_as_they_are_and_may_drive_part_of_a_signal():
    text = 'a "b" \\ `c\n*) é'

    def body(m, a, y):
        values = {
            "p_TEXT": text,
            "p_SMALL": -3,
            "p_WIDE": 1 << 40,
            "p_BITS": Const(-2, signed(3)),
            "p_REAL": 0.5,
        }
        m.submodules.other = Instance("other", i_a=a + 1, o_y=y[1:3], a_note=text, **values)

    other = """module other #(parameter TEXT = "", SMALL = 0, WIDE = 0, BITS = 0, REAL = 0.0)
      (input [4:0] a, output [1:0] y); assign y = a[4:3];
      initial $display("%h %0d %0d %0d %0.1f", TEXT, SMALL, WIDE, BITS, REAL); endmodule\n"""
    lines = printed(written(body) + other, 'a = 15; #1 $display("%b", y);')
    assert lines == [f"{text.encode().hex()} -3 {1 << 40} -2 0.5", "1101"]


def test_print_and_assert_reach_the_simulator():
    def body(m, a, y):
        with m.If(a[3]):
            m.d.sync += Print(Format("100% {} {:x}", a.as_signed(), a))
        m.d.sync += Assert(a != 7, "seven")

    steps = "".join(f"#1 a = {a}; clk = 0; #1 clk = 1;" for a in (3, 12, 7, 13))
    lines = printed(written(body), steps, ", .clk(clk), .rst(rst)")
    assert lines[:2] == ["100% -4 c", "assert failed: seven"] and "100% -3 d" not in lines


def test_a_word_is_known_unless_a_bit_is_x():
    verilog = written(lambda m, a, y: m.d.comb.__iadd__(y.eq(is_known(m, a))))
    assert printed(verilog, """a = 4'b01x0; #1 $display("%0d", y); a = 5; #1 $display("%0d", y);""") == [
        "0",
        "1",
    ]


def test_one_bit_of_a_signal_may_read_another():
    def body(m, a, y):
        m.d.comb += y.eq(a ^ y[1:])

    assert printed(written(body), 'a = 4\'b1100; #1 $display("%b", y);') == ["1000"]


def loop(m, a, y):
    m.submodules.inner = inner = Module()
    total = Signal(4)
    inner.d.comb += total.eq(y + a)
    m.d.comb += y.eq(total)


def two_drivers(m, a, y):
    m.submodules.inner = inner = Module()
    inner.d.comb += y[1:].eq(a)
    m.d.sync += y[:2].eq(a)


def driven_input(m, a, y):
    m.d.comb += a.eq(1)


def pad(m, a, y):
    m.submodules.buffer = Instance("IBUF", i_I=IOPort(1, name="pin"), o_O=y[0])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (loop, "combinational loop through (y, total|total, y)"),
        (two_drivers, r"y is driven twice, in unit and unit\.inner"),
        (driven_input, "a is an input"),
        (pad, r"buffer\.I is a pad"),
    ],
)
def test_what_has_no_meaning_in_hardware_is_refused(body, message):
    with pytest.raises(CompileError, match=message):
        written(body)
