"""What the shell offers for a word that is half typed. Nothing here loads the compiler, so it answers at once."""

import glob
import os
from pathlib import Path

_ROOT = Path(__file__).parents[1]


def designs(incomplete: str) -> list[str]:
    """The shipped designs, and the files and folders that may be or hold one."""
    shipped = [path.parent.name for path in _ROOT.glob("generators/*/__init__.py")]
    paths = [path + os.sep * os.path.isdir(path) for path in glob.glob(f"{glob.escape(incomplete)}*")]
    return sorted(shipped) + sorted(
        p for p in paths if p.lower().endswith((os.sep, ".py", ".tflite", ".onnx"))
    )


def targets() -> list[str]:
    return sorted({path.stem for path in _ROOT.glob("hls/targets/*.py")} - {"__init__", "record"})


def sockets() -> list[str]:
    return sorted(path.parent.name for path in _ROOT.glob("soc/*/socket.py"))


def boards() -> list[str]:
    return ["ulx3s", "orangecrab", "colorlight", "icebreaker", "colorlight_v8"]


def simulators() -> list[str]:
    return ["verilator", "icarus"]
