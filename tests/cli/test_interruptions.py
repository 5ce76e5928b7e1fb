"""Ctrl-C, a killed tool and a full disk leave no half-written file, poisoned cache or running child."""

import errno
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from tilewright import flow
from tilewright.errors import InputError, ToolError
from tilewright.toolchain import require

TILEWRIGHT = Path(sys.executable).with_name("tilewright")
SIM = [TILEWRIGHT, "sim", "dft", "-p", "n=2", "-p", "ssr=1", "--simulator", "icarus", "--json"]
SLOW_COMPILER = """#!/bin/sh
[ "$1" = -V ] && exec echo 13.0
echo half > simulator
sleep 600 &
echo $$ $! > "$PIDS.new" && mv "$PIDS.new" "$PIDS"
wait
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache and scratch folder, with Icarus on PATH."""
    monkeypatch.setenv("PATH", f"{require('icarus').path.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path / "cache"))
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache"


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def runs(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("victim", ["tool", pytest.param("command", marks=pytest.mark.full)])
def test_a_build_that_is_stopped_leaves_nothing_running_and_is_not_kept(victim, cache, tmp_path):
    (fake := tmp_path / "bin" / "iverilog").parent.mkdir()
    fake.write_text(SLOW_COMPILER)
    fake.chmod(0o755)
    pids = tmp_path / "pids"
    command = subprocess.Popen(
        [*SIM, "--out", "y=y.npy"],
        env=os.environ | {"PATH": f"{fake.parent}{os.pathsep}{os.environ['PATH']}", "PIDS": str(pids)},
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        eventually(pids.exists)
        tool, helper = map(int, pids.read_text().split())
        os.kill(*((tool, signal.SIGKILL) if victim == "tool" else (command.pid, signal.SIGINT)))
        errors = command.communicate(timeout=20)[1]
    finally:
        command.terminate()
    assert command.returncode == (3 if victim == "tool" else 130) and "Traceback" not in errors
    assert ("iverilog was killed by signal 9" in errors) == (victim == "tool")
    eventually(lambda: not runs(tool) and not runs(helper))
    assert not list(cache.rglob(".complete")) and not Path("y.npy").exists() and not os.listdir("scratch")


@pytest.mark.full
def test_parallel_runs_share_one_build(cache):
    commands = [subprocess.Popen([*SIM, "--seed", str(seed)], stdout=subprocess.PIPE) for seed in range(3)]
    assert [json.loads(command.communicate()[0])["passed"] for command in commands] == [True] * 3
    assert len(list(cache.rglob(".complete"))) == 1


def test_what_a_tool_made_on_a_full_disk_is_not_kept(cache, monkeypatch):
    accelerator = flow.build("dft", {"n": 2, "ssr": 1})
    with monkeypatch.context() as full:
        full.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
        with pytest.raises(ToolError, match="The disk filled up while iverilog worked"):
            flow.sim(accelerator, simulator="icarus")
    assert not list(cache.rglob(".complete"))
    assert flow.sim(accelerator, simulator="icarus").passed


def test_a_write_that_fails_replaces_none_of_the_older_files(tmp_path):
    flow.generate(flow.build("dft", {"n": 2, "ssr": 1}), tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    larger = flow.build("dft", {"n": 4, "ssr": 4})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(larger.verilog) - 1, limits[1]))
    try:
        with pytest.raises(InputError, match=f"Cannot write .*{os.strerror(errno.EFBIG)}"):
            flow.generate(larger, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
