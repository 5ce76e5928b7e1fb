"""The commands that act on one design. Each takes what `build` returns, or what `build` takes."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from tilewright.errors import InputError
from tilewright.errors.limits import MAX_CYCLES
from tilewright.flow import text
from tilewright.flow.building import as_accelerator, for_job
from tilewright.flow.clocking import Liberty, check_cells, check_device, implement
from tilewright.flow.closing import check_tries, close_timing
from tilewright.flow.jobs import Inputs, Settings, make_job
from tilewright.flow.limits import limit_of
from tilewright.flow.meaning import Best, best_classes
from tilewright.flow.page.report_page import render
from tilewright.flow.report import Report
from tilewright.flow.sources import blaming_user_code
from tilewright.formats.documents import Json
from tilewright.formats.generated import CHECKSUMS, check_replaceable, write_generated
from tilewright.hls.interface.design import Arrays, Clip
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.types import Words
from tilewright.sim import Options, Progress, Result, simulate
from tilewright.sim.export import bench_folder
from tilewright.soc import Accelerator
from tilewright.soc.deliverables import deliverables, small_job
from tilewright.synth import Device, Synthesis
from tilewright.synth.closure import Closure
from tilewright.toolchain.progress import told


@dataclass(frozen=True)
class Modelled:
    """What the software model gave."""

    outputs: Arrays = field(repr=False)
    settings: dict[str, float]
    predicted_cycles: int
    clips: tuple[Clip, ...]
    warnings: tuple[str, ...]
    loops: list[Json] = field(default_factory=list)
    layers: list[Json] = field(default_factory=list)
    counters: dict[str, int] = field(default_factory=dict)
    """What the status registers hold."""
    printed: str = ""
    """What the function printed."""
    budget: list[Json] = field(default_factory=list)
    best: Best = field(default_factory=dict)
    """Of a classifier, by output and then by inference: the `class` and real `value` of the five highest scores."""
    told: dict[str, str] = field(default_factory=dict, repr=False)
    """The job for a person: its settings, and where its data came from."""

    def to_json(self) -> dict[str, object]:
        return {
            **({"counters": self.counters} if self.counters else {}),
            "outputs": {
                name: {"shape": list(array.shape), **_extremes(array)} for name, array in self.outputs.items()
            },
            "settings": self.settings,
            "predicted_cycles": self.predicted_cycles,
            **({"loops": self.loops} if self.loops else {}),
            **({"budget": self.budget} if self.budget else {}),
            **({"layers": self.layers} if self.layers else {}),
            **({"best": self.best} if self.best else {}),
            "clips": [asdict(clip) for clip in self.clips],
            **({"printed": self.printed} if self.printed else {}),
            "warnings": list(self.warnings),
        }


def _extremes(array: Words) -> dict[str, float | None]:
    """Of floats, the finite ones: JSON has no others. Of complex numbers, those of their parts."""
    array = np.stack([array.real, array.imag]) if array.dtype.kind == "c" else array
    values = array[np.isfinite(array)] if array.dtype.kind == "f" else array
    return {end.__name__: np.asarray(end(values)).item() if values.size else None for end in (np.min, np.max)}


@blaming_user_code()
def generate(design: object, folder: str | Path) -> list[Path]:
    """Write the Verilog, its drivers, its packaging and a bench into `folder`, and return the files."""
    return [*write_generated(Path(folder), _generated(as_accelerator(design))), Path(folder, CHECKSUMS)]


def _generated(accelerator: Accelerator) -> dict[str, str | bytes]:
    job = small_job(accelerator)
    return deliverables(accelerator, job) | bench_folder(accelerator, job)


@blaming_user_code()
def model(
    design: object,
    inputs: Inputs = None,
    settings: Settings = None,
    *,
    seed: int = 0,
    max_cycles: int = MAX_CYCLES,
) -> Modelled:
    """Run the bit-exact software model. Inputs that are not given are seeded full-range data."""
    accelerator, inputs, settings = for_job(design, inputs, settings)
    job = make_job(accelerator, inputs, settings, Options(seed=seed).seed)
    outcome = accelerator.design.model(job := replace(job, max_cycles=max_cycles))
    if outcome.fault:
        raise InputError(f"The job ends with an error at {outcome.fault[1]}.")
    warnings = job.warnings + outcome.warnings
    shown = job.settings | {r.name: r.shown(job.settings[r.name]) for r in accelerator.design.registers}
    cycles, design = accelerator.predict(job), accelerator.design
    return Modelled(
        design.shown(outcome.outputs, job),
        shown,
        cycles,
        outcome.clips,
        warnings,
        design.loops(),
        design.layers(),
        dict(outcome.readings),
        design.referred(job)[1] if design.prints else "",
        design.budget(),
        best_classes(design, outcome.outputs),
        {"Settings": text.settings(design, job.settings), "Data": text.data(job.data)},
    )


@blaming_user_code()
def sim(
    design: object,
    inputs: Inputs = None,
    settings: Settings = None,
    *,
    port: str | None = None,
    progress: Progress | None = None,
    **options: object,
) -> Result:
    """Simulate the generated Verilog and compare it with the design's NumPy reference, or else with its model.

    `options` are the fields of `Options`. What `build_board` gave runs through its serial pins: on the board at the
    serial `port`, or else in simulation.
    """
    from tilewright.soc.board import BoardSystem

    chosen = Options(**options)  # type: ignore[arg-type]
    if isinstance(design, BoardSystem):
        from tilewright.sim.board import run_on_board

        for tensor in design.accelerator.design.tensors:
            if tensor.address.name in (settings or {}):
                raise InputError(f"The board's driver places the tensors itself. Leave {tensor.address} out.")
        job = make_job(design.accelerator, inputs, settings, chosen.seed)
        return _with_best(design.accelerator, run_on_board(design, job, chosen, port, progress))
    if port is not None:
        raise InputError("--port is for a board. Add the one that is there, as in --board ulx3s.")
    accelerator, inputs, settings = for_job(design, inputs, settings)
    job = make_job(accelerator, inputs, settings, chosen.seed)
    verilog = _verilog(accelerator, progress)
    return _with_best(accelerator, simulate(accelerator, job, chosen, verilog=verilog, progress=progress))


def _with_best(accelerator: Accelerator, result: Result) -> Result:
    return replace(result, best=best_classes(accelerator.design, result.outputs))


@blaming_user_code()
def synth(
    design: object,
    *,
    pnr: bool = False,
    device: str | None = None,
    speed: int | None = None,
    close: bool = False,
    tries: int | None = None,
    liberty: Liberty = None,
    macros: str | Path | None = None,
    dont_use: str | Sequence[str] | None = None,
    progress: Progress | None = None,
) -> Synthesis:
    """The area on the target that the design was built for, and with `pnr` its routed clock rate.

    `close` routes up to `tries` times to meet the clock. The result's `closure` is for `build`.
    The target `asic` takes one or several `liberty` files, and as `macros` a Verilog file that replaces its RAMs.
    `dont_use` has patterns of cells that logic must not be mapped to.
    """
    accelerator = as_accelerator(design, "asic" if liberty else Platform.target)
    tries = check_tries(close, tries)
    routed_on = check_device(accelerator, pnr or close, device, speed)
    cells = check_cells(accelerator.design.platform.target, liberty, macros, dont_use)
    accelerator, closure = _closed(accelerator, routed_on, tries, progress)
    return replace(implement(accelerator, routed_on, progress, cells), closure=closure)


@blaming_user_code()
def run(
    design: object,
    folder: str | Path,
    inputs: Inputs = None,
    settings: Settings = None,
    *,
    pnr: bool = False,
    device: str | None = None,
    speed: int | None = None,
    close: bool = False,
    tries: int | None = None,
    liberty: Liberty = None,
    macros: str | Path | None = None,
    dont_use: str | Sequence[str] | None = None,
    progress: Progress | None = None,
    **options: object,
) -> Report:
    """Generate, simulate and synthesize, and leave the deliverables and a report in `folder`."""
    options.setdefault("timeline", True)
    accelerator, inputs, settings = for_job(
        design, inputs, settings, target="asic" if liberty else Platform.target
    )
    chosen, folder = Options(**options), Path(folder)  # type: ignore[arg-type]
    tries = check_tries(close, tries)
    routed_on = check_device(accelerator, pnr or close, device, speed)
    cells = check_cells(accelerator.design.platform.target, liberty, macros, dont_use)
    job = make_job(accelerator, inputs, settings, chosen.seed)
    reports = [folder / f"{accelerator.stem}.report.{kind}" for kind in ("json", "txt")]
    reports.append(folder / "report.html")
    check_replaceable(folder, {path.name: "" for path in reports})
    if tries:
        check_replaceable(folder, {f"{accelerator.stem}.closure.json": ""})
        check_replaceable(folder, _generated(accelerator))
    accelerator, closure = _closed(accelerator, routed_on, tries, progress)
    files = generate(accelerator, folder)
    if closure:
        files += write_generated(folder, {f"{accelerator.stem}.closure.json": closure.text})
    # An older report must not stand beside newer Verilog, should a later step be cut short.
    for path in reports:
        path.unlink(missing_ok=True)
    result = _with_best(accelerator, simulate(accelerator, job, chosen, progress=progress))
    area = replace(implement(accelerator, routed_on, progress, cells), closure=closure)
    plots, limit = accelerator.design.origin.plots, limit_of(accelerator.design, job, result)
    figures = tuple(plots(job, result.outputs)) if plots and result.outputs else ()
    report = Report(accelerator, job.settings, chosen, result, area, files + reports, limit, figures)
    texts = json.dumps(report.to_json(), indent=2) + "\n", report.to_text(), render(report)
    write_generated(folder, {path.name: each for path, each in zip(reports, texts, strict=True)})
    return report


def _closed(
    accelerator: Accelerator, device: Device | None, tries: int, progress: Progress | None
) -> tuple[Accelerator, Closure | None]:
    _verilog(accelerator, progress)
    return close_timing(accelerator, device, tries, progress) if device and tries else (accelerator, None)


def _verilog(accelerator: Accelerator, progress: Progress | None) -> str:
    told(progress)("Generating Verilog", None)
    return accelerator.verilog
