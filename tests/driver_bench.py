"""A cocotb test: the generated Python driver runs a GEMM, through third-party AXI models."""

import importlib
import sys

import cocotb
import numpy as np
import pytest
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam


class Mmio:
    def __init__(self, master):
        self.read, self.write = resume(master.read_dword), resume(master.write_dword)


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def a_job_runs(dut):
    sys.path.insert(0, ".")
    gemm = importlib.import_module("gemm_driver")
    Clock(dut.aclk, 10, "ns").start()
    dut.aresetn.value = 0
    await ClockCycles(dut.aclk, 2)
    reset = {"reset": dut.aresetn, "reset_active_level": False}
    driver = gemm.Driver(Mmio(AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.aclk, **reset)))
    ram = AxiRam(AxiBus.from_prefix(dut, "m_axi"), dut.aclk, size=2**32, **reset)
    await ClockCycles(dut.aclk, 2)
    dut.aresetn.value = 1

    def software():
        a, b = (np.random.default_rng(0).integers(-128, 128, shape) for shape in [(5, 3), (3, 7)])
        job = gemm.make_job(m=5, n=7, k=3, b_transposed=1, a_address=0x101, b_address=0x203, c_address=0x304)
        for name, array in {"a": a, "b": b}.items():
            ram.write(job[f"{name}_address"], gemm.pack(name, array, job).tobytes())
        driver.start(job)
        with pytest.raises(gemm.JobError, match="still runs"):
            driver.start(job)
        with pytest.raises(TimeoutError):
            driver.wait(timeout=0)
        driver.wait(timeout=None)
        assert (gemm.unpack("c", ram.read(0x304, gemm.nbytes("c", job)), job) == a @ b).all()
        assert 5 * 7 * 3 / 2 < driver.counters()["cycles"] < 1000

        driver.mmio.write(gemm.OFFSETS["m"], 0)
        driver.mmio.write(gemm.OFFSETS["control"], 1)
        with pytest.raises(gemm.JobError, match="a setting is illegal"):
            driver.wait()

    await bridge(software)()
