import pytest

from tilewright.errors import ToolError
from tilewright.toolchain import find, require


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """An empty PATH and cache; returns a function that puts a Yosys of some version on PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TILEWRIGHT_NO_INSTALL", "1")

    def put(version):
        (tmp_path / "yosys").write_text(f"#!/bin/sh\necho 'Yosys {version} (git sha1 0)'\n")
        (tmp_path / "yosys").chmod(0o755)

    return put


def test_a_new_program_on_path_is_used(bare):
    bare("0.100")
    tool = require("yosys")
    assert (tool.version, tool.managed) == ("0.100", False)


def test_an_old_program_on_path_is_passed_over(bare):
    bare("0.9")
    assert find("yosys") is None


def test_refusing_to_install_names_both_remedies(bare):
    with pytest.raises(ToolError, match=r"yosys 0\.50 or newer on PATH, or unset TILEWRIGHT_NO_INSTALL"):
        require("yosys")


def test_a_half_finished_install_is_not_used(bare, tmp_path):
    (tmp_path / "cache/tools/yosys-0.69/bin").mkdir(parents=True)
    (tmp_path / "cache/tools/yosys-0.69/bin/yosys").touch()
    assert find("yosys") is None


@pytest.mark.parametrize(("name", "flag"), [("verilator", "--version"), ("icarus", "-V"), ("yosys", "-V")])
def test_each_program_runs_and_has_the_recorded_version(name, flag):
    tool = require(name)
    assert tool.version in tool.run(flag)


def test_a_cache_path_with_a_space_is_refused_before_any_download(bare, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path / "my cache"))
    monkeypatch.delenv("TILEWRIGHT_NO_INSTALL")
    with pytest.raises(ToolError, match="Set TILEWRIGHT_CACHE to a folder with no spaces"):
        require("icarus")
