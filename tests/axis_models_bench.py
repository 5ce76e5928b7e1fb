"""A cocotb test that puts the adder design between cocotbext-axi's stream models."""

import struct

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiStreamBus, AxiStreamSink, AxiStreamSource

STATUS, OFFSET = 0x10, 0x20


@cocotb.test(timeout_time=100, timeout_unit="us")
async def words_are_padded_and_an_illegal_setting_is_held_back(dut):
    dut.aresetn.value = 0
    Clock(dut.aclk, 10, "ns").start(start_high=False)
    await ClockCycles(dut.aclk, 2)
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis_x"), dut.aclk)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis_y"), dut.aclk)
    cpu = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.aclk)
    dut.aresetn.value = 1
    words = [-2048, -20, 0, 1, 2, 1000]
    for written, added, status in [(None, 5, 0), (9, 9, 0), (101, 9, 1), (0x102, 9, 1), (2, 2, 0)]:
        if written:
            await cpu.write_dword(OFFSET, written)
        assert await cpu.read_dword(STATUS) == status
        await source.send(struct.pack("<6h", *words))
        frame = await sink.recv()
        assert list(struct.unpack("<6h", frame.tdata)) == [word + added for word in words]
