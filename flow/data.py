"""Data files for a design's ports."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from numpy.typing import ArrayLike

from tilewright.errors import InputError
from tilewright.flow.building import as_accelerator
from tilewright.formats import Layout, check_writable, read_array, write_array
from tilewright.formats.config import read_whole_config
from tilewright.hls.design import Arrays
from tilewright.hls.stream_port import StreamPort
from tilewright.hls.tensor import Tensor
from tilewright.hls.words import check_names

File = str | Path


def read_settings(config: File | None) -> dict[str, ArrayLike]:
    """The registers that a config file sets."""
    return read_whole_config(config).settings if config else {}


def read_inputs(
    design: object, files: Mapping[str, File | Sequence[File]], *, config: File | None = None
) -> Arrays:
    """The arrays in `files`, by input name. Several files for a stream are its frames or packets.

    A file's name may end in choices, as in `iq.csv:columns=2,3`. What is left out of a file, or could be read another
    way, gives an `InputWarning`. The config file's inputs fill in those that `files` leaves out.
    """
    accelerator = as_accelerator(design)
    ports, channels = accelerator.design.origin.inputs, accelerator.parameters.get("channels", 1)
    files = {**(read_whole_config(config).inputs if config else {}), **files}
    return {
        name: read_array(
            [paths] if isinstance(paths, str | Path) else paths,
            replace(_layout(ports, name, "input"), channels=channels if isinstance(channels, int) else 1),
        )
        for name, paths in files.items()
    }


def check_outputs(design: object, files: Mapping[str, File]) -> None:
    """Raise `InputError` unless each of `files` can hold the output of that name."""
    ports = as_accelerator(design).design.origin.outputs
    for name, path in files.items():
        check_writable(path, _layout(ports, name, "output"))
        if sum(Path(other).resolve() == Path(path).resolve() for other in files.values()) > 1:
            raise InputError(f"Two outputs would be written to {path}. Give each a file of its own.")


def write_outputs(design: object, outputs: Arrays, files: Mapping[str, File]) -> list[Path]:
    """Write the named `outputs` as raw words, and return the files made."""
    accelerator = as_accelerator(design)
    check_outputs(accelerator, files)
    if idle := [name for name in files if not outputs[name].size]:
        raise InputError(
            f"With these settings, output {idle[0]} is idle, so there is nothing to write. Leave it out."
        )
    return [
        written
        for name, path in files.items()
        for written in write_array(
            path, outputs[name], _layout(accelerator.design.origin.outputs, name, "output")
        )
    ]


def _layout(ports: Sequence[Tensor | StreamPort], name: str, role: str) -> Layout:
    by_name = {port.name: port for port in ports}
    check_names(role, [name], by_name)
    port, kind = by_name[name], by_name[name].type
    if isinstance(port, Tensor):
        return Layout(rank=len(port.shape), bits=kind.width, signed=kind.signed, name=name)
    layout = Layout(port.token_shape, None, kind.complex, port.video, kind.width, kind.signed, name=name)
    return replace(layout, frac=kind.frac, floats=kind.is_float)
