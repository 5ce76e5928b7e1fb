import csv
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pytest
from distributed import Client

from tilewright import flow
from tilewright.errors import InputError, ToolError
from tilewright.flow.exploring import output, pools
from tilewright.flow.exploring.points import Exploration, Point, outdoes, rank
from tilewright.toolchain import cache_folder, require

BIN = Path(sys.executable).parent
DESIGN = """
import os, time
from constants import OFFSET
from tilewright.hls import Signed, design, kernel

@kernel
def add(x, copies):
    return sum(x * (2 * n + 3) ^ n for n in range(copies)) + OFFSET

@design(reference=lambda x, copies, mood: sum(x * (2 * n + 3) ^ n for n in range(copies)) + 7 + (mood == "wrong"))
def adder(x: Signed(8), copies=1, mood="fine"):
    if mood == "crash":
        os._exit(9)
    if mood == "hang":
        time.sleep(600)
    if gate := os.environ.get("GATE"):
        open(gate, "w").write(str(os.getpid()))
        time.sleep(600)
    return add(x, copies)
"""
QUICK = {"target": "ice40", "simulator": "icarus"}
GEMM = (
    "gemm -p dtype=int8 -p macs=2,4,8 -p tile=8,16 -p bus=32,64 -p max_size=64 --set m=16 --set n=16 --set k=16 "
    "--target ecp5 --simulator icarus --no-prune"
)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    for name in ("icarus", "yosys"):
        require(name)
    monkeypatch.setenv("TOOLS", str(cache_folder() / "tools"))
    monkeypatch.setenv("TILEWRIGHT_CACHE", empty_cache(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    Path("adder.py").write_text(DESIGN)
    Path("constants.py").write_text("OFFSET = 7\n")


def empty_cache(folder):
    folder.mkdir()
    (folder / "tools").symlink_to(os.environ["TOOLS"])
    return str(folder)


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def kept():
    return {path: path.stat().st_mtime_ns for path in cache_folder().glob("explore/*/.complete")}


def tables(folder):
    return [Path(folder, f"explore.{kind}").read_text() for kind in ("csv", "json", "svg")]


@contextmanager
def started(*command, **options):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def cluster(tmp_path, first_worker):
    """A scheduler and two workers on loopback, each worker with a folder and a cache of its own."""
    file, quiet = tmp_path / "scheduler.json", {"stderr": subprocess.DEVNULL}
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def worker(name, more):
        cache = empty_cache(tmp_path / name)
        command = [BIN / "dask", "worker", address, *local, "--nthreads", 1, "--no-nanny"]
        return started(*command, cwd=cache, env=os.environ | {"TILEWRIGHT_CACHE": cache} | more, **quiet)

    with started(BIN / "dask", "scheduler", *local, "--port", 0, "--scheduler-file", file, **quiet):
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with worker("first", first_worker) as first, worker("second", {}), Client(address) as client:
            client.wait_for_workers(2, timeout=120)
            yield address, first


def is_running(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


@pytest.mark.full
def test_a_sweep_resumes_and_gives_the_same_table_on_a_cluster_that_loses_a_worker(tmp_path, monkeypatch):
    line = "explore adder.py -p lanes=1,2,4 --target ice40 --simulator icarus -j 1 --json -o"
    command = [BIN / "tilewright", *line.split()]
    with started(*command, "local") as sweep:
        wait_for(lambda: kept() or sweep.poll() is not None)
        sweep.send_signal(signal.SIGINT)
        assert sweep.wait(60) == 130 and not Path("local").exists()
    before = kept()
    found = json.loads(subprocess.run([*command, "local"], check=True, capture_output=True).stdout)
    assert 1 <= found["reused"] == len(before) < 3 and before.items() < kept().items()
    assert found["best"] == {"lanes": 4} and all(point["pareto"] for point in found["points"])

    monkeypatch.setenv("TILEWRIGHT_CACHE", empty_cache(tmp_path / "client"))
    gate = tmp_path / "gate"
    with (
        cluster(tmp_path, {"GATE": str(gate)}) as (address, worker),
        started(*command, "remote", "--scheduler", address) as sweep,
    ):
        orphan = wait_for(lambda: gate.exists() and gate.read_text())
        for name in ("adder.py", "constants.py"):
            Path(name).unlink()
        worker.kill()
        assert json.loads(sweep.communicate(timeout=300)[0])["reused"] == 0
    assert tables("remote") == tables("local")
    assert not (tmp_path / "client/synth").exists()
    wait_for(lambda: not is_running(orphan), 30)


@pytest.mark.soak
def test_twelve_points_of_the_gemm(tmp_path, monkeypatch):
    command = [BIN / "tilewright", "explore", *GEMM.split(), "--json", "-o"]
    with started(*command, "local") as sweep:
        wait_for(lambda: len(kept()) >= 3 or sweep.poll() is not None, 900)
        sweep.send_signal(signal.SIGINT)
        assert sweep.wait(60) == 130
    before = kept()
    found = json.loads(subprocess.run([*command, "local"], check=True, capture_output=True).stdout)
    assert found["reused"] == len(before) < 12 and before.items() < kept().items()
    assert [point["status"] for point in found["points"]] == ["measured"] * 12
    monkeypatch.setenv("TILEWRIGHT_CACHE", empty_cache(tmp_path / "client"))
    with (
        cluster(tmp_path, {}) as (address, worker),
        started(*command, "remote", "--scheduler", address) as sweep,
    ):
        wait_for(lambda: len(kept()) >= 3 or sweep.poll() is not None, 900)
        worker.kill()
        assert json.loads(sweep.communicate(timeout=1800)[0])["reused"] == 0
    assert tables("remote") == tables("local")


@pytest.mark.full
def test_points_that_go_wrong_are_recorded_and_the_rest_go_on():
    found = flow.explore("adder.py", {"mood": "crash,wrong,=fine<b>"}, "out", {"x": [0.4, 1.0]}, **QUICK)
    assert "1 of its 2 values were rounded" in output.summary(found) and len(found.to_json()["warnings"]) == 1
    assert [point.status for point in found.points] == ["failed", "mismatch", "measured"]
    assert "status 9" in found.points[0].note and found.best is found.points[2] and not found.passed
    rows = list(csv.DictReader(tables("out")[0].splitlines()))
    assert (rows[2]["format"], rows[2]["mood"], rows[2]["best"]) == ("1", "'=fine<b>", "true")
    assert "mood==fine<b>" in ElementTree.parse("out/explore.svg").getroot().itertext()
    hung = flow.explore("adder.py", {"mood": ["hang"]}, "out", timeout=1, **QUICK)
    assert [point.status for point in hung.points] == ["timeout"] and hung.best is None


@pytest.mark.full
def test_predictions_prune_and_a_changed_design_is_measured_again():
    found = flow.explore("adder.py", {"copies": [1, 6, 60, 0.5]}, "out", budgets={"luts": 300}, **QUICK)
    assert [point.status for point in found.points] == ["measured", "pruned", "pruned", "invalid"]
    assert "no faster than copies=1" in found.points[1].note and "of 300" in found.points[2].note
    assert found.best.luts <= 300 and len(kept()) == 1
    Path("constants.py").write_text("OFFSET = 123\n")
    again = flow.explore("adder.py", {"copies": 1}, "out", **QUICK)
    assert (again.reused, again.points[0].status) == (0, "mismatch")


def test_the_front_and_the_fastest_that_fits():
    figures = [(8, 100, 0), (4, 200, 0), (4, 250, 0), (4, 150, 2), (1, 900, 0)]
    points = [
        Point(
            {"n": n},
            "measured",
            values=1,
            cycles=t,
            clock_mhz=1,
            time_us=t,
            luts=luts,
            ffs=0,
            dsps=dsps,
            brams=0,
        )
        for n, (t, luts, dsps) in enumerate(figures)
    ]
    rank(points, {"luts": 250, "dsps": 1})
    found = Exploration("made_up", {"target": "ecp5", "device": None}, {"luts": 250}, points, {}, 0)
    assert [point.pareto for point in points] == [True, True, False, True, True]
    assert [point.fits for point in points] == [True, True, True, False, False] and found.best is points[1]
    assert "fastest, Pareto" in output.summary(found) and output.plot(found).count("<circle") == 5
    small = {"pace": 1, "luts": 10, "dsps": 1, "ram_bits": 8, "port_bits": 8}
    assert outdoes(small, small | {"luts": 20}) and not outdoes(small, small | {"luts": 20, "ram_bits": 4})


@pytest.mark.parametrize(
    ("sweep", "choices", "message"),
    [
        ({"mac": "8,16"}, {}, "Did you mean macs"),
        ({"macs": "8,,16"}, {}, "empty value"),
        ({"macs": range(100), "tile": range(100)}, {}, "10,000 points"),
        ({"macs": "-1"}, {}, "No point can be built"),
        ({}, {"budgets": {"luts": -1}}, "0 or more"),
        ({}, {"jobs": 0}, "1 or more"),
        ({}, {"pnr": True}, "--target ecp5"),
        ({}, {"folder": "adder.py/out"}, "not a writable folder"),
    ],
)
def test_bad_sweeps_are_refused(sweep, choices, message):
    with pytest.raises(InputError, match=message):
        flow.explore("gemm", sweep, **{"folder": "out"} | choices)
    assert not Path("out").exists()


def test_a_missing_dask_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ToolError, match=r'pip install "\.\[dask\]"'):
        pools.DaskPool("tcp://127.0.0.1:8786", None)
