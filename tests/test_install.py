"""A user's first run, from a wheel and from a git URL, in a fresh environment outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from shipped import small_network

pytestmark = pytest.mark.full

ROOT = Path(__file__).parent.parent


def run(*command, cwd):
    environment = {
        key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "VIRTUAL_ENV")
    }
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A repository of the files that git tracks, as they are now."""
    folder = tmp_path / "source"
    for name in run("git", "ls-files", "-z", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run(
        "git",
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.invalid",
        "commit",
        "-qm",
        "All",
        cwd=folder,
    )
    return folder


@pytest.mark.parametrize("kind", ["wheel", pytest.param("git", marks=pytest.mark.soak)])
def test_a_fresh_install_runs_every_kind_of_design(kind, source, tmp_path):
    run(sys.executable, "-m", "venv", "fresh", cwd=tmp_path)
    programs, wanted = tmp_path / "fresh" / "bin", f"git+{source.as_uri()}"
    if kind == "wheel":
        # This makes the sdist, and the wheel from that.
        run(
            sys.executable,
            "-m",
            "build",
            "-o",
            "dist",
            shutil.copytree(source, tmp_path / "copy"),
            cwd=tmp_path,
        )
        with tarfile.open(*tmp_path.glob("dist/*.tar.gz")) as sdist:
            held = {name.partition("/")[2] for name in sdist.getnames()}
        assert set(run("git", "ls-files", cwd=source).splitlines()) - held == {".gitignore"}
        shutil.rmtree(tmp_path / "copy")
        (wheel,) = tmp_path.glob("dist/*.whl")
        wanted = f"{wheel}[networks]"
    run(programs / "pip", "install", "-q", "--no-compile", wanted, cwd=tmp_path)

    packages = next(tmp_path.glob("fresh/lib/*/site-packages"))
    folders = [path.name for path in source.iterdir() if (path / "__init__.py").exists()]
    assert [name for name in folders if (packages / name).exists()] == []
    shipped = [
        p.relative_to(source) for name in set(folders) - {"benchmarks"} for p in (source / name).rglob("*.*")
    ]
    assert [path for path in shipped if not (packages / "tilewright" / path).exists()] == []
    shutil.rmtree(source)

    (work := tmp_path / "my désigns").mkdir()
    report = json.loads(run(programs / "tilewright", "run", "gemm", "--json", cwd=work))
    assert report["passed"] and report["sim"]["checked_against"] == "reference" and report["synth"]["dsps"]
    assert (work / "build" / "gemm" / "gemm.v").exists()
    assert run(programs / "tilewright", "--version", cwd=work) == f"tilewright {version('tilewright')}\n"
    assert list(packages.glob("tilewright-*.dist-info/licenses/LICENSE"))
    designs = [
        shutil.copy(ROOT / name, work)
        for name in ("tests/release/smooth.py", "examples/procedures/histogram.py")
    ]
    for design in [*designs, *[small_network(work)] * (kind == "wheel")]:
        assert json.loads(run(programs / "tilewright", "sim", design, "--json", cwd=work))["passed"]
    (work / "plain.py").write_text("import numpy as np\ndef spread(x):\n    return x - np.median(x)\n")
    (work / "x.csv").write_text("3\n9\n4\n")
    assert json.loads(run(programs / "tilewright", "sim", "plain.py", "--in=x=x.csv", "--json", cwd=work))[
        "passed"
    ]


def lowest_releases():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    wanted = [line for extra in Requirement(extras["all"][0]).extras for line in extras[extra]]
    return [
        f"{requirement.name}=={bound.version}"
        for requirement in map(Requirement, [*project["dependencies"], *wanted])
        for bound in requirement.specifier
        if bound.operator == ">="
    ]


@pytest.mark.parametrize("end", ["lowest", pytest.param("highest", marks=pytest.mark.soak)])
def test_each_end_of_the_ranges_works(end, source, tmp_path):
    """Every dependency takes part in one of these commands or tests."""
    run(sys.executable, "-m", "venv", "fresh", cwd=tmp_path)
    programs, pins = tmp_path / "fresh" / "bin", lowest_releases() if end == "lowest" else []
    run(programs / "pip", "install", "-q", "--no-compile", f"{source}[all]", "pytest", *pins, cwd=tmp_path)

    def printed(*arguments):
        return json.loads(run(programs / "tilewright", *arguments, "--json", cwd=tmp_path))

    gemm = ["gemm", "-p", "macs=2", "-p", "tile=4", *(f"--set={size}=5" for size in "mnk")]
    assert printed("list", "gemm")["parameters"]
    assert "explore" in run(programs / "tilewright", "--help", cwd=tmp_path)
    assert printed("run", *gemm)["passed"] and printed("soc", *gemm)["passed"]
    assert printed("sim", source / "examples/sobel.py", "--simulator", "icarus")["passed"]
    assert printed("soc", *gemm, "--socket", "litex")["passed"]
    assert printed("board", source / "tests/release/smooth.py", "--board", "icebreaker", "-o", "board")[
        "passed"
    ]
    for target in ("ecp5", "ice40"):
        assert printed("synth", source / "tests/release/smooth.py", "--target", target, "--pnr")["fmax_mhz"]
    installer = [programs / "python", "-m", "tilewright.toolchain.conda"]
    run(*installer, "make", tmp_path / "make", tmp_path / "downloads", cwd=tmp_path)
    assert (tmp_path / "make/bin/make").exists()
    for_tests = ["hypothesis", "opencv-python-headless", "scikit-image"]
    run(programs / "pip", "install", "-q", "--no-compile", *for_tests, *pins, cwd=tmp_path)
    tests = ["tests/formats", "tests/flow/test_importing.py", "tests/flow/test_explore.py"]
    run(programs / "pytest", "-q", *tests, cwd=source)
