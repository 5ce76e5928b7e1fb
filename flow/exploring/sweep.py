"""Plans every point, prunes, and measures the rest."""

import itertools
import json
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic_core import to_jsonable_python

from tilewright.errors import InputError
from tilewright.flow.clocking import routed_device
from tilewright.flow.exploring import output, tasks
from tilewright.flow.exploring.child import Failure
from tilewright.flow.exploring.points import RESOURCES, Exploration, Point, outdoes, rank
from tilewright.flow.exploring.pools import DaskPool, LocalPool
from tilewright.flow.exploring.tasks import PointPlan, Task
from tilewright.flow.parameters import anchor_paths, check_known, from_text
from tilewright.flow.sockets import socket_values
from tilewright.flow.sources import find_generator
from tilewright.formats.config import Config, read_whole_config
from tilewright.formats.documents import Json
from tilewright.formats.generated import check_replaceable, write_generated
from tilewright.hls.targets import find_target
from tilewright.sim import Options, Progress
from tilewright.toolchain import cache_folder, cached
from tilewright.toolchain.cache import is_complete
from tilewright.toolchain.progress import told

MOST_POINTS = 4096


def explore(
    design: str | Path,
    sweep: Mapping[str, object],
    folder: str | Path,
    inputs: Mapping[str, object] | None = None,
    settings: Mapping[str, object] | None = None,
    *,
    config: str | Path | None = None,
    target: str = "xcup",
    clock: float | None = None,
    socket: str = "axi",
    calibration: str | Path | None = None,
    budgets: Mapping[str, float] | None = None,
    prune: bool = True,
    pnr: bool = False,
    device: str | None = None,
    speed: int | None = None,
    jobs: int | None = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: object,
) -> Exploration:
    """Measure every combination in `sweep`, and write `explore.csv`, `.json` and `.svg` into `folder`.

    `sweep` gives each parameter a list of values, a comma list as text, or one value. `inputs` are arrays or
    file names. `budgets` has the most `luts`, `ffs`, `dsps` and `brams`. `options` are the fields of `Options`.
    """
    if not isinstance(design, str | Path):
        raise InputError(
            "Each point is built in a process of its own, so give the design as a name or FILE.py."
        )
    budgets, chosen = dict(budgets or {}), Options(**options)  # type: ignore[arg-type]
    _check_limits(budgets, jobs, timeout)
    generator, given = (
        find_generator(design, calibration),
        read_whole_config(config) if config else Config({}),
    )
    fields = generator.parameters.model_fields
    fixed = anchor_paths(generator.parameters, given.parameters, Path(config or "").parent)
    named = fixed | dict(sweep)
    check_known(named.keys() - socket_values(named, fields).keys(), fields, generator.name)
    axes = {
        key: _distinct([from_text(value, fields.get(key)) for value in _values(key, values)])
        for key, values in sweep.items()
    }
    if (count := math.prod(map(len, axes.values()))) > MOST_POINTS:
        raise InputError(f"This sweep has {count:,} points. Give fewer values, for at most {MOST_POINTS:,}.")
    if find_target(target).standard_cells:
        raise InputError(
            "A sweep ranks designs by LUTs. Use an FPGA's target, and then `synth --liberty` on the best."
        )
    choices = {"target": target, "clock": clock, "socket": socket}
    data = {name: _data(value) for name, value in {**given.inputs, **(inputs or {})}.items()}
    registers, routed_on = given.settings | dict(settings or {}), routed_device(target, pnr, device, speed)
    common = Task(str(design), fixed, choices, data, registers, chosen, routed_on, budgets if prune else {})
    common = replace(common, calibration=None if calibration is None else str(calibration))
    combinations = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    check_replaceable(Path(folder), dict.fromkeys(output.FILES, ""))

    run = _Run([Point(to_jsonable_python(c, fallback=str)) for c in combinations], progress)
    with ExitStack() as stack:
        local = stack.enter_context(closing(LocalPool(jobs or _processors(), timeout)))
        pool = stack.enter_context(closing(DaskPool(scheduler, timeout))) if scheduler is not None else local
        run.plan(local, [replace(common, parameters=fixed | c) for c in combinations])
        # A routed clock cannot be predicted, so then only budgets prune.
        run.measure(pool, by_rivals=prune and not pnr)
    rank(run.points, budgets)
    conditions = {"target": target, "socket": socket, "device": routed_on and str(routed_on)}
    conditions |= {key: getattr(chosen, key) for key in ("simulator", "seed", "stall", "mem_latency")}
    record = to_jsonable_python({"parameters": given.parameters, "settings": registers}, fallback=str)
    found = Exploration(
        generator.name, conditions | record, budgets, run.points, run.tools, run.reused, warnings=run.warnings
    )
    return replace(found, files=write_generated(Path(folder), output.files(found)))


class _Run:
    def __init__(self, points: list[Point], progress: Progress | None) -> None:
        self.points, self.reused = points, 0
        self.tools: dict[str, str] = {}
        self._plans: dict[int, PointPlan] = {}
        self._tell = told(progress)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple({text: None for _, plan in sorted(self._plans.items()) for text in plan.warnings})

    def plan(self, pool: LocalPool, todo: Sequence[Task]) -> None:
        self._tell(f"Predicting {len(todo)} points", None)
        for done, (number, result) in enumerate(pool.run(tasks.plan, dict(enumerate(todo))), 1):
            self._note(number, vars(result) if isinstance(result, Failure) else result.figures)
            if isinstance(result, PointPlan) and self.points[number].status == "pending":
                self._plans[number] = result
            self._tell(f"Predicting {len(todo)} points", done / len(todo))
        if all(point.status == "invalid" for point in self.points):
            raise InputError(f"No point can be built. With {self.points[0].name}: {self.points[0].note}")

    def measure(self, pool: LocalPool | DaskPool, *, by_rivals: bool) -> None:
        """A point that another outdoes waits, and is measured after all if that one fails."""
        if not self._plans:
            return
        self.tools = pool.tools(next(iter(self._plans.values())).task)
        while True:
            waiting = sorted(n for n in self._plans if self.points[n].status == "pending")
            rivals = {n: self._rival(n) if by_rivals else None for n in waiting}
            if not (chosen := [n for n in waiting if rivals[n] is None]):
                break
            self._measure(pool, chosen)
        for number, rival in rivals.items():
            assert rival
            why = f"predicted to be larger and no faster than {rival.name}"
            self._note(number, {"status": "pruned", "note": why})

    def _rival(self, number: int) -> Point | None:
        mine = self._plans[number].estimate
        alive = (n for n in sorted(self._plans) if self.points[n].status in ("pending", "measured"))
        return next((self.points[n] for n in alive if outdoes(self._plans[n].estimate, mine)), None)

    def _measure(self, pool: LocalPool | DaskPool, numbers: Sequence[int]) -> None:
        todo = {}
        for number in numbers:
            entry = _entry(self._plans[number].task, self.tools)
            if is_complete(entry):
                self._note(number, json.loads((entry / "point.json").read_text()))
                self.reused += 1
            else:
                todo[number] = pool.task_of(self._plans[number])
        self._tell(f"Measuring {len(todo)} points, with {len(numbers) - len(todo)} from the cache", None)
        for done, (number, found) in enumerate(pool.run(tasks.measure, todo), 1):
            result = vars(found) if isinstance(found, Failure) else dict(found)
            if not isinstance(found, Failure):
                tools = result.pop("tools")
                if tools != self.tools:
                    result["note"] = " ".join([result.get("note", ""), f"(by other tools: {tools})"]).strip()
                _keep(_entry(self._plans[number].task, tools), result)
            self._note(number, result)
            self._tell(f"Point {done} of {len(todo)}, {self.points[number].name}: {result['status']}", None)

    def _note(self, number: int, fields: Json) -> None:
        self.points[number] = replace(self.points[number], **fields)


def _entry(task: Task, tools: dict[str, str]) -> Path:
    return cache_folder() / "explore" / tasks.cache_key(task, tools)


def _keep(entry: Path, result: Mapping[str, object]) -> None:
    def fill(folder: Path) -> None:
        (folder / "point.json").write_text(json.dumps(result))

    cached(entry, fill)


def _values(key: str, values: object) -> list[object]:
    """A comma inside brackets or quotes belongs to its value."""
    if isinstance(values, str):
        parts, depth, quoted = [""], 0, False
        for character in values:
            quoted ^= character == '"'
            depth += 0 if quoted else (character == "[") - (character == "]")
            if character == "," and not depth and not quoted:
                parts.append("")
            else:
                parts[-1] += character
        found: list[object] = [part.strip().removeprefix('"').removesuffix('"') for part in parts]
    elif isinstance(values, np.ndarray):
        found = values.tolist()
    else:
        found = list(values) if isinstance(values, Sequence) else [values]
    if not found or "" in found:
        raise InputError(
            f"Parameter {key} has an empty value in {values!r}. Give a list such as {key}=8,16,32."
        )
    return found


def _distinct(values: list[object]) -> list[object]:
    return list({repr(value): value for value in values}.values())


def _data(value: object) -> object:
    if isinstance(value, int | float):
        return value
    names = value if isinstance(value, list | tuple) and value else [value]
    return value if all(isinstance(name, str | Path) for name in names) else np.asarray(value)


def _check_limits(budgets: Mapping[str, float], jobs: int | None, timeout: float | None) -> None:
    for key, most in budgets.items():
        if key not in RESOURCES:
            raise InputError(f"A budget is for {', '.join(RESOURCES)}, not {key!r}.")
        if not 0 <= most < math.inf:
            raise InputError(f"The budget of {RESOURCES[key]} must be 0 or more, not {most}.")
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be 1 or more, not {jobs}.")
    if timeout is not None and not timeout > 0:
        raise InputError(f"--timeout must be above 0 seconds, not {timeout:g}.")


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
