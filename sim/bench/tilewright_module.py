"""The cocotb test of a bench that runs by itself, and prints what it sees."""

import cocotb
from cocotb.handle import HierarchyObject


@cocotb.test()
async def run_to_the_end(dut: HierarchyObject) -> None:
    await dut.over.rising_edge  # type: ignore[attr-defined]
