"""A cocotb test that sends the beats in plan.json, however they are marked, and saves what comes out in seen.json."""

import json
import random
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiLiteBus, AxiLiteMaster


async def send(dut, port, beats, rng, cpu):
    """In place of a beat, a list is a register's offset and a word to write to it."""
    bus = {name: getattr(dut, f"s_axis_{port}_t{name}", None) for name in ("valid", "ready", *beats[0])}
    for beat in beats:
        if isinstance(beat, list):
            bus["valid"].value = 0
            await ClockCycles(dut.aclk, 50)
            await cpu.write_dword(*beat)
            await ClockCycles(dut.aclk, 5)
            continue
        while rng.random() < 0.3:
            bus["valid"].value = 0
            await RisingEdge(dut.aclk)
        for name, value in (beat | {"valid": 1}).items():
            if bus[name] is not None:
                bus[name].value = value
        await RisingEdge(dut.aclk)
        while not bus["ready"].value:
            await RisingEdge(dut.aclk)
    bus["valid"].value = 0


async def receive(dut, beats, rng, signals):
    while True:
        dut.m_axis_y_tready.value = int(rng.random() > 0.3)
        await RisingEdge(dut.aclk)
        if dut.m_axis_y_tready.value and dut.m_axis_y_tvalid.value:
            beats.append({name: int(getattr(dut, f"m_axis_y_t{name}").value) for name in signals})


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def follow_the_plan(dut):
    plan, rng, beats = json.loads(Path("plan.json").read_text()), random.Random(0), []
    dut.aresetn.value = 0
    for port in plan["inputs"]:
        getattr(dut, f"s_axis_{port}_tvalid").value = 0
    Clock(dut.aclk, 10, "ns").start(start_high=False)
    await ClockCycles(dut.aclk, 2)
    cpu = (
        AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.aclk)
        if hasattr(dut, "s_axil_awvalid")
        else None
    )
    dut.aresetn.value = 1
    for offset, word in plan["writes"]:
        await cpu.write_dword(offset, word)
    await ClockCycles(dut.aclk, 5)
    cocotb.start_soon(receive(dut, beats, rng, plan.get("signals", ("data", "last", "user"))))
    for sender in [
        cocotb.start_soon(send(dut, port, sent, rng, cpu)) for port, sent in plan["inputs"].items()
    ]:
        await sender
    await ClockCycles(dut.aclk, 200)
    counts = [await cpu.read_dword(offset) for offset in plan["reads"]]
    Path("seen.json").write_text(json.dumps({"beats": beats, "counts": counts}))
