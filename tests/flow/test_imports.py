import subprocess
import sys

import pytest

from tilewright import flow


def test_generate_imports_nothing_of_boards_sweeps_or_amaranths_back_end(tmp_path):
    script = "import sys; from tilewright import flow; flow.generate('dft', 'out'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    unused = (
        "tilewright.soc.board",
        "tilewright.flow.exploring",
        "tilewright.sim.system",
        "amaranth.back",
        "tilewright.hls.frontends.procedures",
        "tilewright.hls.backends.pipelined",
        "islpy",
    )
    assert "tilewright.hdl.verilog" in modules and not [name for name in modules if name.startswith(unused)]


def test_every_public_name_is_found_and_no_other():
    assert all(getattr(flow, name).__name__ == name and name in dir(flow) for name in flow.__all__)
    with pytest.raises(AttributeError, match="no attribute 'simulate'"):
        flow.simulate  # noqa: B018
