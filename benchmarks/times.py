"""How long whole commands take. Some take turns with those of the first release, which comes from the git history."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from skimage import data

from benchmarks import budget, loop_programs, procedures, unrolled
from benchmarks.figure import ROOT, Case, Figure, command_seconds
from benchmarks.transforms import long_source
from tilewright import flow

RELEASE = "548f8b8"
GENERATING = {"farrow": 3, "dft": 3, "bottleneck": 15}


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the largest process."""


def _cost(command: list[object], **options: object) -> Cost:
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    with tempfile.TemporaryFile("w+") as errors:
        child = subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=errors, **options)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            errors.seek(0)
            raise SystemExit(f"{command} failed.\n{errors.read()}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def _command(*arguments: object, source: str = "") -> Cost:
    """With Python's bytecode cache on. A `tilewright` in `source` goes first."""
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    program = [sys.executable, "-P", "-c", "from tilewright.cli import main; main()"]
    return _cost([*program, *arguments], env=environment | {"PYTHONPATH": source})


def _against_release(row: str, *arguments: object) -> Iterator[Figure]:
    """Each counts the best of 5 runs. The first fills the caches."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, capture_output=True).stdout
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(Path(folder, "tilewright"), filter="data")
        # Today's command would not replace the files that the release has written.
        theirs = [Path(folder, "out") if isinstance(each, Path) else each for each in arguments]
        turns = [(_command(*arguments), _command(*theirs, source=folder)) for _ in range(5)]
    now, then = (min(costs).seconds for costs in zip(*turns, strict=True))
    yield Figure(row, now, "s")
    yield Figure(row, 100 * now / then, f"% of the time of {RELEASE}", 50, in_manual=False)


def _generating(folder: Path) -> Iterator[Figure]:
    yield from _against_release("Generating `gemm`", "generate", "gemm", "-o", folder / "gemm")
    for name, most in GENERATING.items():
        yield Figure(
            f"Generating `{name}`", command_seconds("generate", name, "-o", folder / name, runs=3), "s", most
        )
    start = time.perf_counter()
    flow.build(ROOT / "examples/glow.py")
    yield Figure("Compiling `glow`, with its FIFOs", time.perf_counter() - start, "s", 2, in_manual=False)


def _simulating(folder: Path) -> Iterator[Figure]:
    Image.fromarray(data.coffee()).resize((1920, 1080)).save(photograph := folder / "photograph.png")
    command, frame = ("sim", "color_detect"), f"--in=x={photograph}"
    yield from _against_release("Simulating `color_detect` on a photograph of 1920 x 1080", *command, frame)
    one, ten = _command(*command, frame), _command(*command, *[frame] * 10)
    yield Figure(row := "The same on ten frames", ten.seconds / one.seconds, "times as long", 11)
    yield Figure(row, ten.megabytes, "MB", 500)
    # A new name makes new Verilog, which no cache holds.
    seconds = command_seconds("sim", "bottleneck", "--name", f"block_{os.urandom(4).hex()}")
    yield Figure("Simulating `bottleneck`, with nothing cached", seconds, "s", 180)
    yield Figure("`tilewright soc gemm`", command_seconds("soc", "gemm"), "s", 180)


def _programs(folder: Path) -> Iterator[Figure]:
    files = (procedures.FOLDER / f"{name}.py" for name in procedures.FLOORS)
    seconds = max(command_seconds("generate", file, "-o", folder / file.stem) for file in files)
    yield Figure("Generating the slowest of `examples/procedures`", seconds, "s", 30)
    for kind, count, name in (
        ("stores", 40, "40 lines of `x[x[k]] += 1`"),
        ("elif", 256, "a chain of 256 `elif`"),
    ):
        (source := folder / f"{kind}.py").write_text(long_source(kind, count))
        yield Figure(f"Generating {name}", command_seconds("generate", source, "-o", folder / kind), "s", 10)
    seconds = command_seconds("model", f"{loop_programs.__file__}:long_product")
    yield Figure("Modelling a 200 x 220 x 240 float32 product", seconds, "s", 10)
    searches = []
    for name in budget.FLOORS:
        start, _ = time.perf_counter(), budget.example(name)
        searches.append(time.perf_counter() - start)
    yield Figure("The longest search within a budget, of `examples/numpy`", max(searches), "s", 60)
    path = unrolled.perceptron().save(folder / "perceptron.tflite")
    options = "-p", "arch=unrolled", "--clock", unrolled.CLOCK_MHZ, "-o", folder / "perceptron"
    yield Figure("Generating the unrolled perceptron", command_seconds("generate", path, *options), "s", 60)


def _demo(folder: Path) -> Iterator[Figure]:
    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
    fresh = {"XDG_CACHE_HOME": f"{folder}/cache", "TILEWRIGHT_CACHE": f"{folder}/cache/tilewright"}
    cost = _cost(["make", "demo"], cwd=folder / "clone", env=os.environ | fresh)
    yield Figure(row := "`make demo`, from a fresh clone and an empty cache", cost.seconds, "s", 240)
    yield Figure(row, cost.megabytes, "MB", 2048)


def cases() -> Iterator[Case]:
    """Each is measured again when the Verilog of some of its designs changes."""
    with tempfile.TemporaryDirectory() as name:
        shipped = [flow.build(each) for each in ("gemm", "color_detect", *GENERATING)]
        yield Case("generating", shipped, lambda: _generating(Path(name)))
        yield Case("simulating", shipped, lambda: _simulating(Path(name)))
        yield Case(
            "programs",
            [flow.build(procedures.FOLDER / "aes.py"), budget.example("search")],
            lambda: _programs(Path(name)),
        )
        yield Case("demo", shipped[:1], lambda: _demo(Path(name)))
