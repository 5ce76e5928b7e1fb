"""The port attributes from which Vivado's block designer infers buses, clock, reset and interrupt."""

import re
from collections.abc import Sequence


def with_attributes(verilog: str, top: str, buses: Sequence[str]) -> str:
    """`verilog` with attributes on the ports of the module `top`. `buses` are the prefixes of its AXI ports."""

    def attributes(port: str) -> dict[str, str]:
        if port == "aclk":
            clocked = f"ASSOCIATED_BUSIF {':'.join(buses)}, ASSOCIATED_RESET aresetn"
            return {"INFO": "xilinx.com:signal:clock:1.0 aclk CLK", "PARAMETER": clocked}
        if port == "aresetn":
            return {"INFO": "xilinx.com:signal:reset:1.0 aresetn RST", "PARAMETER": "POLARITY ACTIVE_LOW"}
        if port == "irq":
            return {
                "INFO": "xilinx.com:signal:interrupt:1.0 irq INTERRUPT",
                "PARAMETER": "SENSITIVITY LEVEL_HIGH",
            }
        bus, _, signal = port.rpartition("_")
        kind = "aximm" if bus in ("s_axil", "m_axi") else "axis"
        found = {"INFO": f"xilinx.com:interface:{kind}:1.0 {bus} {signal.upper()}"}
        if signal == "awaddr":
            found["PARAMETER"] = f"PROTOCOL {'AXI4LITE' if bus == 's_axil' else 'AXI4'}"
        return found

    def declaration(match: re.Match[str]) -> str:
        listed = ", ".join(f'X_INTERFACE_{key} = "{value}"' for key, value in attributes(match[1]).items())
        return f"  (* {listed} *)\n{match[0]}"

    start = verilog.index(f"module {top}(")
    stop = verilog.index("\nendmodule", start)
    body = re.sub(r"^  (?:input|output) (?:\[\d+:0\] )?(\w+);", declaration, verilog[start:stop], flags=re.M)
    return verilog[:start] + body + verilog[stop:]
