"""Reads a trained int8 network from a `.tflite` or an `.onnx` file, into the layers of `layers.py`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tilewright.formats.files import MOST_DATA_BYTES, check_size, reading

if TYPE_CHECKING:
    from tilewright.formats.networks.layers import Network

SUFFIXES = (".tflite", ".onnx")


def read_network(path: Path) -> Network:
    """Raises `InputError` for a broken file, or with every layer that cannot be run.

    Import `hls.networks.operators` first, which tells the readers of each operator.
    """
    check_size([path], MOST_DATA_BYTES, "Use a smaller model.")
    with reading(path):
        content = path.read_bytes()
    if path.suffix.lower() == ".tflite":
        from tilewright.formats.networks.tflite_file import read_tflite
        from tilewright.formats.networks.tflite_metadata import with_metadata

        return with_metadata(path, content, read_tflite(path, content))
    from tilewright.formats.networks.onnx_file import read_onnx

    return read_onnx(path, content)
