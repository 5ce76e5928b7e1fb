"""The Python API. Each command is a function here, which takes NumPy arrays and returns a typed result."""

from tilewright.flow.building import build
from tilewright.flow.catalog import Description, describe, list_designs
from tilewright.flow.data import check_outputs, read_inputs, write_outputs
from tilewright.flow.programs import ToolStatus, tools
from tilewright.flow.report import Report
from tilewright.flow.steps import Modelled, generate, model, run, sim, synth
from tilewright.sim import Options, Result
from tilewright.soc import Accelerator
from tilewright.synth import Synthesis

__all__ = [
    "Accelerator",
    "Description",
    "Modelled",
    "Options",
    "Report",
    "Result",
    "Synthesis",
    "ToolStatus",
    "build",
    "check_outputs",
    "describe",
    "generate",
    "list_designs",
    "model",
    "read_inputs",
    "run",
    "sim",
    "synth",
    "tools",
    "write_outputs",
]
