"""Reads how pixels were scaled in training from a TFLite file's metadata, which is a flatbuffer of its own."""

import math
import struct
from dataclasses import replace
from pathlib import Path

from flatbuffers.number_types import Float32Flags, Uint8Flags, UOffsetTFlags
from flatbuffers.table import Table

from tilewright.formats.layout import PixelScaling
from tilewright.formats.networks.layers import Network
from tilewright.formats.networks.tflite_graph import tflite
from tilewright.formats.notes import note

_NAME, _IDENTIFIER = b"TFLITE_METADATA", b"M001"
_SUBGRAPHS, _INPUTS, _PROCESS_UNITS, _KIND, _OPTIONS, _MEAN, _STD = (4 + 2 * n for n in (3, 2, 4, 0, 1, 0, 1))
"""Where each table lists the field, by its number in metadata_schema.fbs."""
_NORMALIZATION = 1


def with_metadata(path: Path, content: bytes, network: Network) -> Network:
    """The network runs without its metadata, so what is broken there is only left out, with a note."""
    try:
        described = _inputs(content)
        pairs = zip(network.inputs, described, strict=True) if described else ()
        return replace(network, pixels={name: found for name, each in pairs if (found := _scaling(each))})
    except (struct.error, ValueError, IndexError, TypeError):
        note(
            f"The metadata of {path} is damaged or of an unknown version, so no scaling of pixels was read from it."
        )
        return network


def _inputs(content: bytes) -> list[Table]:
    """The TensorMetadata of each input of the first graph, if there is any."""
    model = tflite.Model.GetRootAs(content, 0)
    for entry in map(model.Metadata, range(model.MetadataLength())):
        if entry.Name() == _NAME:
            buffer = model.Buffers(range(model.BuffersLength()).index(entry.Buffer()))
            outside = content[buffer.Offset() : buffer.Offset() + buffer.Size()]
            stored = buffer.DataAsNumpy().tobytes() if buffer.DataLength() else outside
            if stored[4:8] != _IDENTIFIER:
                raise ValueError(stored[4:8])
            graphs = _tables(Table(stored, Table(stored, 0).Get(UOffsetTFlags, 0)), _SUBGRAPHS)
            return _tables(graphs[0], _INPUTS) if graphs else []
    return []


def _tables(table: Table, field: int) -> list[Table]:
    if not (offset := table.Offset(field)):
        return []
    start = table.Vector(offset)
    return [Table(table.Bytes, table.Indirect(start + 4 * n)) for n in range(table.VectorLen(offset))]


def _scaling(tensor: Table) -> PixelScaling | None:
    for unit in _tables(tensor, _PROCESS_UNITS):
        if unit.GetSlot(_KIND, 0, Uint8Flags) == _NORMALIZATION:
            unit.Union(options := Table(unit.Bytes, 0), unit.Offset(_OPTIONS))
            mean, std = (_floats(options, field) for field in (_MEAN, _STD))
            if not (mean and std and all(std) and math.isfinite(sum(mean + std))):
                raise ValueError(mean, std)
            return PixelScaling(mean, std)
    return None


def _floats(table: Table, field: int) -> tuple[float, ...]:
    offset = table.Offset(field)
    return tuple(table.GetVectorAsNumpy(Float32Flags, offset).tolist()) if offset else ()
