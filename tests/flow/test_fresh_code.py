"""A build sees the user's code as it is now."""

import importlib
import os
import sys

import numpy as np
import pytest

from tilewright import flow
from tilewright.errors import CompileError
from tilewright.hls import Signed, kernel, procedure

AMP = """\
from tilewright.hls import Signed, kernel
{}
@kernel
def amp(x: Signed(8)):
    {}
    return x * GAIN
"""
WAYS = {
    "beside": ("coeffs.py", "from coeffs import GAIN", ""),
    "late": ("coeffs.py", "", "from coeffs import GAIN"),
    "package": ("lib/coeffs.py", "from lib.coeffs import GAIN", ""),
    "by name": ("coeffs.py", "import importlib; GAIN = importlib.import_module('coeffs').GAIN", ""),
    "late by name": ("coeffs.py", "import importlib", "GAIN = importlib.import_module('coeffs').GAIN"),
    "on the path": (
        "lib/coeffs.py",
        "import sys; sys.path.append(__file__[:-6] + 'lib'); from coeffs import GAIN",
        "",
    ),
}


def write(folder, way, gain):
    name, *imports = WAYS[way]
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"GAIN = {gain}\n")
    # As if within one second, which is all that a .pyc file records.
    os.utime(folder / name, (1e9, 1e9))
    (folder / "amp.py").write_text(AMP.format(*imports))
    return folder / "amp.py"


def gain_of(design):
    return flow.model(design, {"x": [1]}).outputs["y"].item()


@pytest.mark.parametrize("way", WAYS)
def test_each_design_gets_its_own_files_as_they_are_now(tmp_path, way):
    path = list(sys.path)
    assert [gain_of(write(tmp_path / name, way, n)) for name, n in (("a", 2), ("b", 3), ("a", 4))] == [
        2,
        3,
        4,
    ]
    assert sys.path == path and "coeffs" not in sys.modules


def test_a_module_that_the_program_imported_itself_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(write(tmp_path / "a", "beside", 2).parent)
    own = importlib.import_module("coeffs")
    assert gain_of(write(tmp_path / "b", "beside", 3)) == 3
    assert sys.modules.pop("coeffs") is own


def test_a_module_on_the_programs_path_is_read_again(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    design = write(tmp_path / "designs", "beside", 0)
    (tmp_path / "designs/coeffs.py").unlink()
    for gain in (2, 33):
        (tmp_path / "coeffs.py").write_text(f"GAIN = {gain}\n")
        assert gain_of(design) == gain


def test_what_the_program_set_in_a_module_holds_until_its_file_changes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    design = write(tmp_path, "beside", 2)
    importlib.import_module("coeffs").GAIN = 5
    before = gain_of(design)
    (tmp_path / "coeffs.py").write_text("GAIN = 7\n")
    after = gain_of(design)
    del sys.modules["coeffs"]
    assert (before, after) == (5, 7)


def test_a_file_named_like_a_standard_module_does_not_replace_it(tmp_path):
    (tmp_path / "wave.py").write_text(AMP.format("import wave; GAIN = wave.WAVE_FORMAT_PCM", ""))
    assert gain_of(tmp_path / "wave.py") == 1


def test_a_shared_kernel_reads_a_global_on_each_call():
    gains = {"now": 2}

    @kernel(shared=True)
    def scale(x: Signed(8)):
        return x * gains["now"]

    @kernel
    def twice(x: Signed(8)):
        first = scale(x) + scale(x)
        gains["now"] += 1
        return first + 100 * scale(x)

    built = flow.build(twice)
    assert [gain_of(built), gain_of(twice)] == [304, 406]
    assert len(built.design.report()["kernels"][0]["shared"]) == 2


def test_a_procedure_is_read_from_the_code_that_python_would_run(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (path := tmp_path / "edited.py").write_text("def step(v):\n    return v + 1\n")
    step = (module := importlib.import_module("edited")).step

    @procedure
    def own(x: Signed(8)[1]):
        return step(x[0])

    path.write_text("def step(v):\n    return v + 20\n")
    with pytest.raises(CompileError, match="has changed since it was imported"):
        flow.build(own)
    # This is how a notebook reloads a function.
    step.__code__ = importlib.reload(module).step.__code__
    del sys.modules["edited"]
    assert flow.model(own, {"x": np.array([1])}).outputs["y"] == 21
