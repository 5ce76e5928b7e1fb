"""Trained weights in, a job out: arrays, a config file that names them, and a C header of the same data."""

import io
import json
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tilewright.errors import InputError
from tilewright.flow.building import SocketParameters, build
from tilewright.flow.parameters import check_known, validate
from tilewright.flow.sources import find_generator, shipped_names
from tilewright.formats import Layout, read_array
from tilewright.formats.config import CONFIG_FORMAT
from tilewright.formats.generated import write_generated
from tilewright.formats.notes import collecting, noted
from tilewright.formats.weights import read_weights
from tilewright.hls.interface.trained import Quantised, Trained

CONFIG = "config.toml"


@dataclass(frozen=True)
class Imported(Quantised):
    """`parameters`, `inputs` and `settings` go to `build` and `sim` as they are."""

    files: tuple[Path, ...] = ()

    def to_json(self) -> dict[str, object]:
        known = {
            key: getattr(self, key) for key in ("parameters", "settings", "scales", "warnings", "tensors")
        }
        return self.error | known | {"files": list(map(str, self.files))}

    def to_text(self) -> str:
        lines = [
            f"{name.replace('_', ' ').capitalize():<20}{value:.5g}" for name, value in self.error.items()
        ]
        lines += [f"{f'One step of {name}':<20}{value:.5g}" for name, value in self.scales.items()]
        return "\n".join(
            [
                *(
                    [textwrap.fill(f"Tensors used: {', '.join(self.tensors)}", 110), ""]
                    if self.tensors
                    else []
                ),
                "Against the float block, on the calibration inputs:",
                *lines,
                *(f"Warning: {w}" for w in self.warnings),
            ]
        )


@collecting()
def import_weights(
    design: object,
    folder: str | Path,
    weights: str | Path | Mapping[str, ArrayLike],
    prefix: str,
    calibration: Sequence[str | Path | ArrayLike] | np.ndarray,
    parameters: Mapping[str, object] | None = None,
    settings: Mapping[str, int] | None = None,
    *,
    norm: str | None = None,
    epsilon: float | None = None,
) -> Imported:
    """Quantise the block `prefix` of `weights` for `design`, and write the job into `folder`.

    `calibration` holds real inputs of the block, as arrays or `.npy` files. The first becomes the job's input.
    `norm` names the batch norm after a single layer, or is `none`, and `epsilon` is batch norm's.
    """
    if epsilon is not None and not 0 < epsilon < 1:
        raise InputError(f"Batch norm's epsilon must lie between 0 and 1, such as 0.001, not {epsilon}.")
    generator, parameters, settings = find_generator(design), dict(parameters or {}), dict(settings or {})
    for name, value in settings.items():
        if not isinstance(value, int | np.integer):
            raise InputError(f"Register {name} takes an integer, such as 12, not {value!r}.")
    if generator.importer is None:
        able = [name for name in shipped_names() if find_generator(name).importer]
        raise InputError(f"{generator.name} takes no trained weights. These designs do: {', '.join(able)}.")
    check_known(
        parameters, [*generator.parameters.model_fields, *SocketParameters.model_fields], generator.name
    )
    chosen = validate(generator.parameters, parameters)
    items = [calibration] if isinstance(calibration, np.ndarray | str | Path) else calibration
    inputs = [read_array([c], Layout(rank=3)) if isinstance(c, str | Path) else np.asarray(c) for c in items]
    if not inputs:
        raise InputError(
            "Quantising needs at least one calibration input: the block's activations in the float network."
        )
    tensors = (
        read_weights(weights)
        if isinstance(weights, str | Path)
        else {k: np.asarray(v) for k, v in weights.items()}
    )
    found = generator.importer(Trained(tensors, prefix.strip("."), inputs, chosen, settings, norm, epsilon))
    for name, value in settings.items():
        if found.settings.get(name, value) != value:
            raise InputError(f"Quantising sets {name} to {found.settings[name]}, not {value}. Leave it out.")

    # The design must take the job before any of it is written.
    accelerator = build(generator, found.parameters | parameters)
    for port in accelerator.design.origin.inputs:
        if port.name not in found.inputs and getattr(port, "default", None) is None:
            raise InputError(
                f"With these parameters the design needs {port.name}, which the block does not have. "
                f"Leave out {' and '.join(sorted(parameters.keys() & found.parameters.keys())) or 'some of them'}."
            )
    accelerator.design.job(found.inputs, settings | found.settings)
    kept = {name: accelerator.manifest["parameters"][name] for name in found.parameters | parameters}
    job = replace(
        found, parameters=kept, settings=settings | found.settings, warnings=(*noted(), *found.warnings)
    )
    contents = {f"{name}.npy": _npy(array) for name, array in job.inputs.items()}
    contents |= {
        f"{accelerator.top}_data.h": _header(accelerator.top, job).encode(),
        CONFIG: _config(job).encode(),
    }
    return Imported(**vars(job), files=tuple(write_generated(Path(folder), contents)))


def _npy(array: np.ndarray) -> bytes:
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def _config(job: Quantised) -> str:
    tables: dict[str, Mapping[str, object]] = {
        "": {"format": CONFIG_FORMAT},
        "\n[parameters]\n": job.parameters,
        "\n[settings]\n": job.settings,
        "\n[inputs]\n": {name: f"{name}.npy" for name in job.inputs},
        "\n[scales]\n": job.scales,
    }
    return "".join(
        head + "".join(f"{key} = {json.dumps(v)}\n" for key, v in table.items())
        for head, table in tables.items()
    )


def _header(top: str, job: Quantised) -> str:
    guard = f"{top.upper()}_DATA"
    lines = ["/* A quantised block. Arrays are in logical order, as the driver takes them. */"]
    lines += [f"#ifndef {guard}_H", f"#define {guard}_H", "#include <stdint.h>", ""]
    lines += [f"#define {guard}_{name.upper()} {value}" for name, value in job.settings.items()]
    lines += [f"#define {guard}_{name.upper()}_STEP {value!r}" for name, value in job.scales.items()]
    for name, array in job.inputs.items():
        rows = (", ".join(map(str, array.flat[start : start + 16])) for start in range(0, array.size, 16))
        lines += [
            "",
            f"/* Shape {array.shape} */",
            f"static const {array.dtype.name}_t {top}_data_{name}[] = {{",
        ]
        lines += [*(f"    {row}," for row in rows), "};"]
    return "\n".join([*lines, "#endif", ""])
