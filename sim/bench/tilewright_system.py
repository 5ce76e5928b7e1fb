"""The cocotb test of the RISC-V system: it lets the firmware run until it exits, or runs out of cycles."""

import json
from pathlib import Path
from typing import Any

import cocotb
from cocotb.triggers import First, RisingEdge, Timer

_PERIOD_NS, _STEP_CYCLES = 10, 200_000


@cocotb.test()
async def run_firmware(dut: Any) -> None:
    plan = json.loads(Path("plan.json").read_text())
    await Timer(1, "ns")
    dut.latency.value, dut.stall.value = plan["latency"], plan["stall"]
    while not dut.over.value and (left := plan["most_cycles"] - int(dut.cycle.value)) > 0:
        await First(RisingEdge(dut.over), Timer(min(left, _STEP_CYCLES) * _PERIOD_NS, "ns"))
        print(f"CYCLE {int(dut.cycle.value)}", flush=True)
