"""A user's first run, from a wheel and from a git URL, in a fresh environment outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_a_fresh_install_runs_the_gemm(kind, source, tmp_path):
    run(sys.executable, "-m", "venv", "fresh", cwd=tmp_path)
    programs, wanted = tmp_path / "fresh" / "bin", f"git+{source.as_uri()}"
    if kind == "wheel":
        run(programs / "pip", "wheel", "-q", "--no-deps", source, cwd=tmp_path)
        (wanted,) = tmp_path.glob("*.whl")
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
