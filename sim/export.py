"""The bench and one job, as a folder that runs with cocotb and a simulator alone."""

import io
import json
import tempfile
from pathlib import Path

from tilewright.hls.interface.design import Job
from tilewright.sim.harness import BENCH, TOP, bench_modules, harness_sources
from tilewright.sim.options import Options
from tilewright.sim.run import write_plan
from tilewright.sim.trial import Trial
from tilewright.soc import Accelerator

_STALL = 0.2
_MOST_SPELLED = 1 << 20
"""Longer data is a file of its own, and not hexadecimal text in `job.json`."""


def bench_folder(accelerator: Accelerator, job: Job) -> dict[str, str | bytes]:
    """The files of `bench/`, by their paths in the output folder. The job is held to the software model."""
    options = Options(stall=_STALL)
    trial = Trial(accelerator, job, options, use_reference=False)
    with tempfile.TemporaryDirectory(prefix="tilewright-") as name:
        write_plan(Path(name), accelerator, [trial], options)
        plan = json.loads(Path(name, "plan.json").read_text())
        inputs = {path.name: path.read_bytes() for path in sorted(Path(name).glob("*.bin"))}
    sources, dumps = harness_sources(accelerator), trial.dumps(io.BytesIO(inputs["memory.bin"]))
    apart = {file: data for file, data in (inputs | dumps).items() if len(data) > _MOST_SPELLED}

    def spelled(files: dict[str, bytes]) -> dict[str, object]:
        return {
            file: {"file": _stored(file)} if file in apart else data.hex() for file, data in files.items()
        }

    contents = {
        "top": TOP,
        "sources": [*(f"../{path}" for path in accelerator.sources), *sources],
        "plan": plan,
        "inputs": spelled(inputs),
        "expected": spelled(dumps),
        "readings": {name: value & 0xFFFFFFFF for name, value in trial.readings.items()},
        "fault": trial.fault,
        "warnings": list(trial.result.warnings),
    }
    files = sources | bench_modules(accelerator) | {"run.py": (BENCH / "run.py").read_text()}
    files["job.json"] = json.dumps(contents, indent=1) + "\n"
    every: dict[str, str | bytes] = {**files, **{_stored(file): data for file, data in apart.items()}}
    return {f"bench/{file}": content for file, content in every.items()}


def _stored(file: str) -> str:
    """The harness reads `.bin` files and writes `.hex` ones."""
    return file.replace(".hex", ".expected.bin")
