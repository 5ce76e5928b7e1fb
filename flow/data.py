"""Data files for a design's ports."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tilewright.errors import InputError
from tilewright.flow.building import as_accelerator
from tilewright.flow.meaning import real_outputs
from tilewright.flow.sources import find_generator
from tilewright.formats import Layout, check_writable, read_array, write_array
from tilewright.formats.arrays import destination
from tilewright.formats.choices import DataFile
from tilewright.formats.config import read_whole_config
from tilewright.formats.layout import PixelScaling
from tilewright.formats.natural import read_natural
from tilewright.hls.interface.design import Arrays, Design, PlainFunction
from tilewright.hls.values.ieee import from_bits, to_bits
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Float32, Type
from tilewright.hls.values.words import check_names
from tilewright.soc import Accelerator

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
    files = {**(read_whole_config(config).inputs if config else {}), **files}
    listed = {name: [paths] if isinstance(paths, str | Path) else paths for name, paths in files.items()}
    design = design if isinstance(design, Accelerator) else find_generator(design)
    if isinstance(design, PlainFunction) or (
        isinstance(design, Accelerator) and design.design.sample is not None
    ):
        return {name: read_natural(paths, name) for name, paths in listed.items()}
    accelerator = as_accelerator(design)
    ports, channels = accelerator.design.origin.inputs, accelerator.parameters.get("channels", 1)
    channels = channels if isinstance(channels, int) else 1
    return {
        name: read_array(
            paths,
            replace(
                _layout(ports, name, "input"),
                channels=channels,
                pixels=_pixels(accelerator.design.origin, name),
            ),
        )
        for name, paths in listed.items()
    }


def _pixels(design: Design, name: str) -> PixelScaling | None:
    if not (network := getattr(design, "network", None)):
        return None
    from tilewright.hls.networks.inputs import pixel_scaling

    return pixel_scaling(network, name)


def check_outputs(design: object, files: Mapping[str, File]) -> None:
    """Raise `InputError` unless each of `files` can hold the output of that name."""
    origin = as_accelerator(design).design.origin
    taken = set[tuple[Path, str | None]]()
    for name, path in files.items():
        check_writable(path, layout := _output_layout(origin, name, path))
        if (place := destination(path, layout)) in taken:
            raise InputError(f"Two outputs would be written to {path}. Give each a file of its own.")
        taken.add(place)


def write_outputs(design: object, outputs: Arrays, files: Mapping[str, File]) -> list[Path]:
    """Write the named `outputs` as raw words, and return the files made. An archive keeps its other arrays.

    A network's output is written as real values to a file whose name ends in `:real`.
    """
    accelerator = as_accelerator(design)
    check_outputs(accelerator, files)
    if idle := [name for name in files if not outputs[name].size]:
        raise InputError(
            f"With these settings, output {idle[0]} is idle, so there is nothing to write. Leave it out."
        )
    written = []
    for name, path in files.items():
        array, layout = outputs[name], _output_layout(accelerator.design.origin, name, path)
        if layout.quantised and layout.floats:
            array = real_outputs(accelerator, {name: array})[name]
        if not _keeps_dtype(path) and array.dtype.kind == "c":
            array = np.stack([array.real, array.imag], axis=-1)
        elif not _keeps_dtype(path) and array.dtype.kind == "b":
            array = array.astype(np.uint8)
        written.append(write_array(path, array, layout))
    return list(dict.fromkeys(path for paths in written for path in paths))


def _keeps_dtype(path: File) -> bool:
    return Path(path).suffix.lower() in (".npy", ".npz", ".mat")


def _output_layout(design: Design, name: str, path: File) -> Layout:
    """A complex vector goes to any other file as a stream of pairs does."""
    layout = _layout(design.outputs, name, "output")
    if (real := DataFile.of(path).choices.get("real")) is not None:
        if real:
            raise InputError(f"For {path}, real takes no value. End the name in :real")
        if not layout.quantised:
            raise InputError(f"Output {name} has no scale, as a network's bytes have. Leave :real out.")
        return _layout(design.outputs, name, "output", Float32)
    label = next(getattr(port, "label", "") for port in design.outputs if port.name == name)
    if design.dtypes.get(label, np.dtype(bool)).kind == "c" and layout.rank == 2 and not _keeps_dtype(path):
        return replace(layout, rank=None, shape=(), token=(2,), complex=True)
    return layout


def _layout(ports: Sequence[Tensor | StreamPort], name: str, role: str, kind: Type | None = None) -> Layout:
    by_name = {port.name: port for port in ports}
    check_names(role, [name], by_name)
    port, kind = by_name[name], kind or by_name[name].type
    layout = Layout(bits=kind.width, signed=kind.signed, name=name, frac=kind.frac, floats=kind.is_float)
    if kind.is_float:
        layout = replace(layout, to_bits=partial(to_bits, type=kind), from_bits=partial(from_bits, type=kind))
    if isinstance(port, StreamPort) and port.steps:
        # Each token is one inference, so its files are those of the same data in memory.
        return replace(
            layout, rank=1 + len(port.token_shape), shape=port.token_shape, batched=True, quantised=True
        )
    if isinstance(port, StreamPort):
        return replace(layout, token=port.token_shape, complex=kind.complex, video=port.video)
    batched = port.bare is not None
    shape = tuple(size.high if size.low == size.high else None for size in port.shape[batched:])
    return replace(layout, rank=len(port.shape), shape=shape, batched=batched, quantised=bool(port.steps))
