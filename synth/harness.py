"""A wrapper with three pins, in which a design of any port count can be timed.

Every port has a register of its own. The input registers form a shift register, and the output registers
fold into one pin through registered exclusive-ors. The design stays a module of its own throughout
synthesis, so none of its logic is simplified by what the wrapper does.
"""

from collections.abc import Sequence

from tilewright.soc.accelerator import ModulePort

INSTANCE = "dut"


def harness(top: str, ports: Sequence[ModulePort]) -> str:
    """The Verilog of module `{top}_harness`. The first of `ports` is the clock."""
    used = {"input": 0, "output": 0}
    wires = [f".{ports[0].name}(clock)"]
    for port in ports[1:]:
        vector = "driven" if port.direction == "input" else "given"
        wires.append(f".{port.name}({vector}[{used[port.direction]} +: {port.width}])")
        used[port.direction] += port.width
    width, level = used["output"], 0
    lines = [
        f"module {top}_harness(input clock, input serial_in, output serial_out);",
        f"  reg [{used['input']}:0] driven;",
        "  always @(posedge clock) driven <= {driven, serial_in};",
        f"  wire [{width - 1}:0] given;",
        f"  (* keep_hierarchy *) {top} {INSTANCE}({', '.join(wires)});",
        f"  reg [{width - 1}:0] taken0;",
        "  always @(posedge clock) taken0 <= given;",
    ]
    while width > 1:
        groups = [f"^taken{level}[{min(low + 3, width - 1)}:{low}]" for low in range(0, width, 4)]
        width, level = len(groups), level + 1
        lines += [
            f"  reg [{width - 1}:0] taken{level};",
            f"  always @(posedge clock) taken{level} <= {{{', '.join(reversed(groups))}}};",
        ]
    return "\n".join([*lines, f"  assign serial_out = taken{level};", "endmodule", ""])
