"""cocotb tests of the copy design between cocotbext-axi's models, which share no code with our bench."""

import json
import random
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam

JOB = dict(rows=6, columns=700, src=0x0FF9, src_stride=703, dst=0x2FFB, dst_stride=709, trim=0)


class System:
    def __init__(self, dut):
        self.dut = dut
        self.offsets = {
            name: r["offset"] for name, r in json.loads(Path("registers.json").read_text()).items()
        }
        self.cpu = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.aclk, dut.aresetn, False)
        self.ram = AxiRam(AxiBus.from_prefix(dut, "m_axi"), dut.aclk, dut.aresetn, False, size=2**32)
        for side in (self.cpu, self.ram):
            reads, writes = side.read_if, side.write_if
            for channel in (
                reads.ar_channel,
                reads.r_channel,
                writes.aw_channel,
                writes.w_channel,
                writes.b_channel,
            ):
                channel.set_pause_generator(iter(lambda: random.random() < 0.3, None))

    @classmethod
    async def start(cls, dut):
        dut.aresetn.value = 0
        Clock(dut.aclk, 10, "ns").start(start_high=False)
        await ClockCycles(dut.aclk, 2)
        system = cls(dut)
        dut.aresetn.value = 1
        await ClockCycles(dut.aclk, 2)
        return system

    async def write(self, **values):
        for name, value in values.items():
            await self.cpu.write_dword(self.offsets[name], value % 2**32)

    async def read(self, name):
        return await self.cpu.read_dword(self.offsets[name])

    async def wait(self):
        while not await self.read("control") & 2:
            pass

    def fill(self):
        """Random memory; returns what it should hold after `JOB`."""
        after = bytearray(random.randbytes(0x5000))
        self.ram.write(0, after)
        for row in range(JOB["rows"]):
            src, dst = JOB["src"] + row * JOB["src_stride"], JOB["dst"] + row * JOB["dst_stride"]
            after[dst : dst + JOB["columns"]] = after[src : src + JOB["columns"]]
        return after


check = cocotb.test(timeout_time=1, timeout_unit="ms")


@check
async def a_job_ignores_writes_and_starts_while_it_runs(dut):
    system = await System.start(dut)
    expected = system.fill()
    await system.write(**JOB, control=1)
    await system.write(rows=1, dst=0, columns=0)
    await system.write(control=1)
    assert await system.read("control") == 0b001
    await system.wait()
    assert system.ram.read(0, len(expected)) == expected
    assert (await system.read("status"), await system.read("control")) == (0, 0b100)
    assert await system.read("moving_cycles") == 6 * 88


@check
async def registers_read_back_and_obey_strobes(dut):
    system = await System.start(dut)
    assert await system.read("trim") == -3 % 2**32
    await system.write(src=0x11223344)
    await system.cpu.write(system.offsets["src"] + 2, b"\xab")
    assert await system.read("src") == 0x11AB3344
    await system.cpu.write_dword(0x7F0, 5)
    assert await system.cpu.read_dword(0x7F0) == 0


@check
async def the_interrupt_needs_both_enables_and_holds_until_cleared(dut):
    system = await System.start(dut)
    await system.write(irq_enable=1, control=1)
    await system.wait()
    assert (await system.read("status"), await system.read("irq_status"), dut.irq.value) == (1, 1, 0)
    await system.write(global_irq_enable=1)
    await ClockCycles(dut.aclk, 20)
    assert dut.irq.value == 1
    await system.write(irq_status=1, irq_enable=0, control=1)
    await system.wait()
    assert dut.irq.value == 0


@check
async def a_reset_in_mid_job_leaves_nothing_behind(dut):
    system = await System.start(dut)
    await system.write(**JOB, control=1)
    await RisingEdge(dut.m_axi_wvalid)
    await ClockCycles(dut.aclk, 30)
    dut.aresetn.value = 0
    await ClockCycles(dut.aclk, 1)
    dut.aresetn.value = 1
    expected = system.fill()
    await system.write(**JOB, control=1)
    await system.wait()
    assert system.ram.read(0, len(expected)) == expected
