import os
import subprocess
import sys
from pathlib import Path

import pytest

from tilewright import flow
from tilewright.hls.targets import TARGETS
from tilewright.sim.options import SIMULATORS
from tilewright.soc.board import BOARDS
from tilewright.soc.registry import SOCKETS

COMMAND = Path(sys.executable).with_name("tilewright")


def offered(line, folder):
    words = {
        "_TILEWRIGHT_COMPLETE": "complete_bash",
        "COMP_WORDS": f"tilewright {line}",
        "COMP_CWORD": str(line.count(" ") + 1),
    }
    return subprocess.run(
        [COMMAND], env=os.environ | words, cwd=folder, capture_output=True, text=True
    ).stdout.split()


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("s", ["sim", "synth", "soc"]),
        ("sim ", [*flow.list_designs(), "mine.py", "Net.ONNX", "models/"]),
        ("list m", ["mine.py", "models/"]),
        ("synth gemm --target ", TARGETS),
        ("generate gemm --socket ", SOCKETS),
        ("board gemm --board ", BOARDS),
        ("sim gemm --simulator ", SIMULATORS),
    ],
)
def test_the_shell_is_offered_what_there_is(line, wanted, tmp_path):
    (tmp_path / "models").mkdir()
    for name in ("mine.py", "Net.ONNX", "more.csv"):
        (tmp_path / name).touch()
    assert sorted(offered(line, tmp_path)) == sorted(wanted)
