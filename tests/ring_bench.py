"""A cocotb test: the generated Python driver captures a stream that never waits, and stops it."""

import importlib
import itertools
import sys

import cocotb
import numpy as np
import pytest
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam

MEMORY = bytearray(0x2000)


async def count(dut, refused):
    """Offers 0, 1, 2 and so on, and notes each sample that has to wait."""
    for sample in itertools.count():
        dut.s_axis_x_tdata.value, dut.s_axis_x_tvalid.value = sample % 2**15, 1
        await RisingEdge(dut.aclk)
        while not dut.s_axis_x_tready.value:
            refused.add(sample)
            await RisingEdge(dut.aclk)


@cocotb.test(timeout_time=50, timeout_unit="us")
async def a_capture_is_unbroken(dut):
    sys.path.insert(0, ".")
    module, refused = importlib.import_module("through_driver"), set()
    Clock(dut.aclk, 10, "ns").start()
    dut.aresetn.value = dut.s_axis_x_tvalid.value = dut.s_axis_x_tlast.value = 0
    await ClockCycles(dut.aclk, 2)
    reset = {"reset": dut.aresetn, "reset_active_level": False}
    lite = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.aclk, **reset)
    mmio = type(
        "Mmio",
        (),
        {"read": staticmethod(resume(lite.read_dword)), "write": staticmethod(resume(lite.write_dword))},
    )
    AxiRam(AxiBus.from_prefix(dut, "m_axi"), dut.aclk, size=len(MEMORY), mem=MEMORY, **reset)
    await ClockCycles(dut.aclk, 2)
    dut.aresetn.value = 1
    cocotb.start_soon(count(dut, refused))

    def software():
        driver, ring = module.Driver(mmio), memoryview(MEMORY)[0x100:]
        job = module.make_job(tokens=100, packets=3, laps=2**32 - 1, y_address=0x100)
        capture = driver.capture(job, ring, timeout=None)
        assert np.concatenate(list(itertools.islice(capture, 7))).tolist() == list(range(700))
        assert not refused & set(range(5, 700))
        capture.close()
        driver.wait(timeout=None)
        assert driver.read("filled") in (8, 9)

        capture = driver.capture(job, ring, timeout=None)
        next(capture)
        while driver.read("filled") < 4:
            pass
        with pytest.raises(module.JobError, match="Buffer 1 was overwritten"):
            next(capture)

    await bridge(software)()
