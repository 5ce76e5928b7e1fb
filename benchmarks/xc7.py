"""The xc7 delay table against Yosys's timing models, which leave wires out.

The first figures are those of single cells, and `hls/targets/xc7.py` holds them. The rest judge that table on kernels
and designs that play no part in it.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.figure import (
    ROOT,
    Case,
    Figure,
    case,
    noted,
)
from tilewright import flow
from tilewright.hdl.verilog import to_verilog
from tilewright.hls import Platform, Signed, cast, kernel, maximum
from tilewright.hls.kernel import Pipeline, compile_kernel
from tilewright.hls.targets import xc7
from tilewright.synth import synthesize

ADDERS = (8, 20, 36, 64)
CIRCUITS = {
    "register": "reg r, s; always @(posedge clk) begin r <= a[0]; s <= r; end assign y = s;",
    "lut": "assign y = ^a[5:0];",
    "multiplier": "assign y = $signed(a[24:0]) * $signed(b[17:0]);",
    "multiplier_stage": "reg [42:0] r; always @(posedge clk) r <= $signed(a[24:0] ^ a[49:25]) * $signed(b[17:0]);"
    "reg [42:0] s; always @(posedge clk) s <= r; assign y = s;",
    "ram": "(* no_rw_check *) reg [15:0] m [0:2047]; reg [15:0] r;"
    "always @(posedge clk) begin m[a[10:0]] <= b[15:0]; r <= m[a[21:11]]; end assign y = r;",
}
KERNELS: dict[str, Callable[..., object]] = {
    "`a + b - c / 4`": lambda a, b, c: a + b - c / 4,
    "`maximum(a + b, c)`": lambda a, b, c: maximum(a + b, c),
    "`abs(a * b) + c`": lambda a, b, c: abs(a * b) + c,
    "`a * b`, rounded and saturated": lambda a, b, c: cast(a * b >> 9, Signed(16), "half_even", "saturate"),
}
EXAMPLES = ("biquad", "nco_mixer", "sobel", "matvec")


def _delay(verilog: str) -> float:
    return noted(synthesize(verilog, "probe", "xc7")).logic_delay_ns


def _circuit(body: str) -> float:
    return _delay(f"module probe(input clk, input [63:0] a, b, output [63:0] y); {body} endmodule\n")


def fitted() -> dict[str, float]:
    sums = [_circuit(f"wire [{n - 1}:0] s = a + b; assign y = s;") for n in ADDERS]
    carry_bit, carry = np.polyfit(ADDERS, sums, 1)
    found = {name: _circuit(body) for name, body in CIRCUITS.items()}
    # Yosys counts a setup time only after some logic, so that circuit has a gate before its multiplier.
    found["multiplier_stage"] -= _circuit("assign y = a ^ b;")
    return found | {"carry": carry, "carry_bit": carry_bit}


def in_one_stage(function: Callable[..., object]) -> Pipeline:
    return compile_kernel(kernel(function).trace(dict.fromkeys("abc", Signed(16))), Platform("xc7", 1))


def _text(pipeline: Pipeline) -> str:
    return to_verilog(pipeline.datapath(), "probe")


def predicted(pipeline: Pipeline) -> float:
    """Its logic delay by the table, without the wires."""
    logic = replace(xc7.TARGET, **xc7.LOGIC)
    finish = {}
    for cell in pipeline.schedule.cells[:-1]:
        own = cell.op.timing(cell.node, pipeline.live[cell.node], logic, pipeline.budget).delay
        finish[cell] = own + max((finish[edge.source] for edge in cell.inputs), default=0)
    return max(finish.values())


def _cells() -> Iterator[Figure]:
    for name, nanoseconds in fitted().items():
        held = round(1000 * xc7.LOGIC[name], 1)
        yield Figure(f"`{name}`", round(1000 * nanoseconds, 1), "ps", held, held, in_manual=False)


def _kernels() -> Iterator[Figure]:
    for name, function in KERNELS.items():
        yield Figure(
            name,
            100 * predicted(pipeline := in_one_stage(function)) / _delay(_text(pipeline)),
            "% of Yosys's delay by the table",
        )


def _example(built: flow.Accelerator) -> Iterator[Figure]:
    found = noted(flow.synth(built))
    yield Figure(
        f"`{built.stem}` at {found.clock_mhz:g} MHz",
        found.logic_delay_ns * found.clock_mhz / 10,
        "% of the period in logic",
        100,
    )


def cases() -> Iterator[Case]:
    table = repr(xc7.LOGIC)
    yield Case("cells", [table, *CIRCUITS.values()], _cells)
    yield Case(
        "kernels", [table, *(_text(in_one_stage(function)) for function in KERNELS.values())], _kernels
    )
    for name in EXAMPLES:
        yield case(name, _example, flow.build(ROOT / "examples" / f"{name}.py", target="xc7"))
