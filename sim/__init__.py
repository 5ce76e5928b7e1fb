"""One cocotb bench for any design, on Verilator or Icarus."""

from tilewright.sim.options import Aborted, BusError, Illegal, Misframed, Options
from tilewright.sim.result import Mismatch, Result
from tilewright.sim.run import Progress, simulate, simulate_jobs

__all__ = [
    "Aborted",
    "BusError",
    "Illegal",
    "Misframed",
    "Mismatch",
    "Options",
    "Progress",
    "Result",
    "simulate",
    "simulate_jobs",
]
