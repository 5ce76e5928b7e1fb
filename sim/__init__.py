"""One cocotb bench for any design, on Verilator or Icarus."""

from tilewright.sim.options import BusError, Illegal, Options
from tilewright.sim.result import Mismatch, Result
from tilewright.sim.run import Progress, simulate, simulate_jobs

__all__ = ["BusError", "Illegal", "Mismatch", "Options", "Progress", "Result", "simulate", "simulate_jobs"]
