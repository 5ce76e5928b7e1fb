"""The work on one point. It runs in a process of its own, perhaps on a machine with none of the user's files."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from tilewright.errors import ToolError
from tilewright.flow.building import build, for_job
from tilewright.flow.clocking import implement
from tilewright.flow.data import read_inputs
from tilewright.flow.exploring.points import RESOURCES, over_budget
from tilewright.flow.jobs import make_job
from tilewright.flow.parameters import names_file
from tilewright.flow.sources import blaming_user_code, find_generator, shipped_names
from tilewright.flow.user_imports import imported_files
from tilewright.formats.choices import DataFile
from tilewright.formats.documents import Json
from tilewright.formats.files import reading
from tilewright.formats.networks import SUFFIXES
from tilewright.formats.notes import collecting
from tilewright.hls.interface.design import Arrays, Generator, Job, PlainFunction
from tilewright.sim import Options, simulate
from tilewright.soc import Accelerator
from tilewright.synth import Device
from tilewright.toolchain import digest, require
from tilewright.toolchain.nextpnr import require_router


@dataclass(frozen=True)
class Task:
    design: str
    parameters: Json
    choices: Json
    """The other arguments of `build`."""
    inputs: Json
    """Arrays, or the names of files."""
    settings: Json
    options: Options
    device: Device | None
    budgets: dict[str, float]
    """Those to prune by."""
    content: str = ""
    """Names the Verilog, the job and its right outputs, once they are known."""
    files: dict[str, bytes] = field(default_factory=dict)
    """The user's files that building needs, by the names that the other fields use."""
    calibration: str | None = None


@dataclass(frozen=True)
class PointPlan:
    """What is known of a point without running an outside program."""

    task: Task
    figures: Json
    """Fields of `Point`."""
    estimate: dict[str, float]
    warnings: tuple[str, ...]
    portable: Task | None = None
    """The same task with its files inside. None if the point is over budget."""


@collecting()
def plan(task: Task) -> PointPlan:
    with imported_files() as imported:
        return _planned(task, imported)


def _planned(task: Task, imported: set[Path]) -> PointPlan:
    files = {
        name: value for name, value in task.inputs.items() if isinstance(value, str | Path | list | tuple)
    }
    generator = find_generator(task.design, task.calibration)
    # A plain function needs its data to be built, and any other design must be built to read its data.
    reader = (
        generator
        if isinstance(generator, PlainFunction)
        else build(generator, task.parameters, **task.choices)
    )
    task = replace(task, inputs={**task.inputs, **read_inputs(reader, files)})
    accelerator, job = _built(reader, task)
    design = accelerator.design
    cycles, clock = accelerator.predict(job, mem_latency=task.options.mem_latency), design.platform.clock_mhz
    values, area = sum(array.size for array in job.inputs.values()) or 1, design.estimate()
    figures = {"values": values, "predicted_cycles": cycles, "clock_mhz": clock}
    figures |= {"predicted_luts": area["luts"], "predicted_dsps": area["dsps"]}
    estimate = {**area, "pace": cycles / clock / values, "port_bits": sum(p.width for p in accelerator.ports)}
    if reason := over_budget(area, task.budgets):
        return PointPlan(task, figures | {"status": "pruned", "note": reason}, estimate, job.warnings)
    task = replace(task, content=_content(accelerator, job))
    return PointPlan(task, figures, estimate, job.warnings, _with_files(task, generator, imported))


def measure(task: Task) -> Json:
    """Fields of `Point`, and `tools`. A task's own files must be in the working folder."""
    accelerator, job = _built(find_generator(task.design, task.calibration), task)
    if _content(accelerator, job) != task.content:
        raise ToolError(
            "This point built differently the second time. Keep the design's files unchanged during a sweep, "
            "seed its random numbers, and give every worker the same Tilewright."
        )
    result = simulate(accelerator, job, task.options)
    tools = tool_versions(task.options.simulator, task.device)
    if not result.passed:
        return {"status": "mismatch", "note": result.problems[0], "tools": tools}
    assert result.cycles is not None
    area = implement(accelerator, task.device, None)
    return {
        "status": "measured",
        "cycles": result.cycles,
        "fmax_mhz": area.fmax_mhz,
        "time_us": round(result.cycles / (area.fmax_mhz or accelerator.design.platform.clock_mhz), 6),
        "utilization": result.utilization and round(result.utilization, 4),
        **{key: getattr(area, key) for key in RESOURCES},
        "tools": tools,
    }


def tool_versions(simulator: str, device: Device | None) -> dict[str, str]:
    """Of all that `measure` runs, having installed what was missing."""
    found = {name: require(name).version for name in (simulator, "yosys")}
    found |= {name: version(name) for name in ("cocotb", "tilewright")}
    return found | ({"nextpnr": require_router(device.target).version} if device else {})


def cache_key(task: Task, tools: dict[str, str]) -> str:
    facts = [asdict(task.options), str(task.device), tools]
    return digest(task.content, json.dumps(facts, sort_keys=True))


def _built(design: object, task: Task) -> tuple[Accelerator, Job]:
    accelerator, inputs, settings = for_job(
        design, task.inputs, task.settings, parameters=task.parameters, **task.choices
    )
    return accelerator, make_job(accelerator, inputs, settings, task.options.seed)


@blaming_user_code()
def _content(accelerator: Accelerator, job: Job) -> str:
    design = accelerator.design
    expected = design.reference(job) if design.reference else {}
    arrays = map(_hashed, (job.inputs, design.model(job).outputs, expected))
    return digest(accelerator.whole_verilog, json.dumps(job.settings, sort_keys=True), *arrays)


def _hashed(arrays: Arrays) -> str:
    hashed = hashlib.sha256()
    for name in sorted(arrays):
        array = np.asarray(arrays[name])
        hashed.update(f"{name} {array.shape} {array.dtype}".encode())
        hashed.update(repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes())
    return hashed.hexdigest()


def _with_files(task: Task, generator: Generator, imported: set[Path]) -> Task:
    """`task` with the design's file, the modules that it imported from beside it, and files in parameters."""
    sources: dict[str, Path] = {}
    design, parameters = task.design, dict(task.parameters)
    if design not in shipped_names():
        file, colon, wanted = (
            (design, "", "") if design.lower().endswith((".py", *SUFFIXES)) else design.rpartition(":")
        )
        path = Path(file).expanduser()
        design, home = f"design/{path.name}{colon}{wanted}", path.resolve().parent
        sources[f"design/{path.name}"] = path
        sources |= {f"design/{file.relative_to(home)}": file for file in imported if home in file.parents}
    if calibration := task.calibration and f"calibration/{Path(task.calibration).name}":
        sources[calibration] = Path(str(task.calibration)).expanduser()
    fields = generator.parameters.model_fields
    for key, value in task.parameters.items():
        is_file = key in fields and names_file(fields[key]) and isinstance(value, str | Path)
        if is_file and os.path.isfile(path := DataFile.of(value).path):
            parameters[key] = f"parameters/{key}/{Path(value).name}"
            sources[f"parameters/{key}/{path.name}"] = path
    files = {}
    for name, source in sources.items():
        with reading(source):
            files[name] = source.read_bytes()
    return replace(task, design=design, parameters=parameters, files=files, calibration=calibration)
