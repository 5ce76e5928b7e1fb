"""How far a fixed-point design is from the same design with its casts and constants left exact."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from tilewright.errors import CompileError, InputError
from tilewright.flow.building import for_job
from tilewright.flow.jobs import Inputs, Settings, make_job
from tilewright.flow.sources import blaming_user_code
from tilewright.hls.interface.design import Arrays, Design
from tilewright.hls.kernel.precision import Widening, widening
from tilewright.hls.values.source import Line


@dataclass(frozen=True)
class Deviation:
    """Of one output, in real values."""

    snr_db: float | None
    """None if there is no error, or no signal."""
    worst: float
    rms: float


@dataclass(frozen=True)
class Accuracy:
    outputs: dict[str, Deviation]
    lines: dict[str, dict[str, Deviation]]
    """What each source line's casts and constants do when all others are exact. The worst line is first."""
    kept: tuple[str, ...]
    """Lines that cannot be left exact, as where a word is an index. Their error is not counted."""

    def to_json(self) -> dict[str, object]:
        return asdict(self)


@blaming_user_code()
def accuracy(
    design: object,
    parameters: Mapping[str, object] | None = None,
    inputs: Inputs = None,
    settings: Settings = None,
    *,
    seed: int = 0,
    **options: Any,
) -> Accuracy:
    """Compare the model of `build(design, parameters, **options)` with one whose casts and constants are exact."""
    built, rest, settings_left = for_job(design, inputs, settings, parameters=parameters, **options)
    job = make_job(built, rest, settings_left, seed)

    def run(exact: Callable[[Line], bool]) -> tuple[Arrays, Widening]:
        with widening(exact) as record:
            widened = for_job(design, inputs, settings, parameters=parameters, **options)[0].design
            return _values(widened, widened.model(job).outputs), record

    actual, plain = run(lambda line: False)

    def exactly(lines: Collection[Line]) -> Arrays | None:
        try:
            values, record = run(lines.__contains__)
        except (CompileError, InputError):
            return None
        alike = all(values[name].shape == array.shape for name, array in actual.items())
        return values if alike and record.word_reads == plain.word_reads else None

    lines = list(plain.lines)
    if (ideal := exactly(lines)) is None:
        # A later cast is what lets an earlier one be wide, so they are tried from the last.
        lines, ideal = [], actual
        for line in reversed(plain.lines):
            if (values := exactly([*lines, line])) is not None:
                lines, ideal = [*lines, line], values
    alone = {line: exactly([other for other in lines if other != line]) for line in lines}
    errors = {str(line): _deviations(ideal, values) for line, values in alone.items() if values is not None}
    ranked = sorted(
        errors,
        key=lambda line: min(math.inf if d.snr_db is None else d.snr_db for d in errors[line].values()),
    )
    kept = tuple(str(line) for line in plain.lines if line not in lines)
    return Accuracy(_deviations(ideal, actual), {line: errors[line] for line in ranked}, kept)


def _values(design: Design, outputs: Arrays) -> Arrays:
    return {port.name: outputs[port.name].astype(np.float64) / 2.0**port.type.frac for port in design.outputs}


def _deviations(ideal: Arrays, actual: Arrays) -> dict[str, Deviation]:
    found = {}
    for name, wanted in ideal.items():
        error = actual[name] - wanted
        signal, noise = float(np.mean(wanted**2)), float(np.mean(error**2))
        snr = 10 * math.log10(signal / noise) if signal and noise else None
        found[name] = Deviation(snr, float(np.abs(error).max()), math.sqrt(noise))
    return found
