"""The Python API. Each command is a function here, which takes NumPy arrays and returns a typed result."""

from importlib import import_module
from typing import TYPE_CHECKING

from tilewright.flow.accuracy import Accuracy, accuracy
from tilewright.flow.building import build
from tilewright.flow.catalog import Description, describe, forms, list_designs
from tilewright.flow.data import check_outputs, read_inputs, read_settings, write_outputs
from tilewright.flow.meaning import real_outputs
from tilewright.flow.programs import CacheStatus, ToolStatus, cache_status, tools
from tilewright.flow.report import Report
from tilewright.flow.steps import Modelled, generate, model, run, sim, synth
from tilewright.sim import Options, Result
from tilewright.soc import Accelerator
from tilewright.synth import Synthesis

if TYPE_CHECKING:
    from tilewright.flow.boards import Bitstream, board, build_board
    from tilewright.flow.exploring import Exploration, explore
    from tilewright.flow.importing import Imported, import_weights
    from tilewright.flow.system import soc
    from tilewright.sim.serial_port import SimulatedPort
    from tilewright.sim.system import SystemResult
    from tilewright.soc.board import BoardSystem

_ON_FIRST_USE = {
    "flow.boards": ("Bitstream", "board", "build_board"),
    "flow.exploring": ("Exploration", "explore"),
    "flow.importing": ("Imported", "import_weights"),
    "flow.system": ("soc",),
    "sim.serial_port": ("SimulatedPort",),
    "sim.system": ("SystemResult",),
    "soc.board": ("BoardSystem",),
}
"""What most commands do not need, by its module."""

__all__ = [
    "Accelerator",
    "Accuracy",
    "Bitstream",
    "BoardSystem",
    "CacheStatus",
    "Description",
    "Exploration",
    "Imported",
    "Modelled",
    "Options",
    "Report",
    "Result",
    "SimulatedPort",
    "Synthesis",
    "SystemResult",
    "ToolStatus",
    "accuracy",
    "board",
    "build",
    "build_board",
    "cache_status",
    "check_outputs",
    "describe",
    "explore",
    "forms",
    "generate",
    "import_weights",
    "list_designs",
    "model",
    "read_inputs",
    "read_settings",
    "real_outputs",
    "run",
    "sim",
    "soc",
    "synth",
    "tools",
    "write_outputs",
]


def __getattr__(name: str) -> object:
    for module, names in _ON_FIRST_USE.items():
        if name in names:
            return getattr(import_module(f"tilewright.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
