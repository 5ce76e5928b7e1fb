"""The parameters that belong to the socket, and the wrapping that they ask for."""

from collections.abc import Collection, Mapping
from typing import Literal

from pydantic import BaseModel, Field

from tilewright.errors import InputError
from tilewright.flow.parameters import validate
from tilewright.hls.frontends.dma import with_dma
from tilewright.hls.interface.design import Design
from tilewright.soc import Accelerator
from tilewright.soc.registry import SOCKETS

# A socket that extends another takes the same parameters.
_OPTIONS = [socket.Options for socket in SOCKETS.values() if BaseModel in socket.Options.__bases__]


class SocketParameters(*_OPTIONS):  # type: ignore[misc]
    """What one socket or another takes beside a design's own parameters."""

    address_bits: int = Field(32, ge=16, le=64, description="Width of a memory address")


class DmaParameters(BaseModel):
    """What a stream design takes beside its own parameters."""

    dma: bool = Field(False, description="Run from memory to memory, a packet or a frame for each start")
    bus: Literal[32, 64, 128, 256, 512] = Field(64, description="Bits of memory data bus, with dma=true")
    max_packets: int = Field(
        1, ge=1, le=65536, description="Most packets in one job, with dma=true or ring=true"
    )
    ring: bool = Field(
        False, description="Capture the output in a ring of buffers in memory; inputs stay streams"
    )


def socket_values(values: Mapping[str, object], own: Collection[str]) -> dict[str, object]:
    """Those of `values` that are not for the generator, whose parameters are `own`."""
    known = {*SocketParameters.model_fields, *DmaParameters.model_fields}
    return {key: value for key, value in values.items() if key in known and key not in own}


def in_socket(
    design: Design,
    socket: str,
    name: str | None,
    values: Mapping[str, object],
    record: Mapping[str, object],
    *,
    dma: bool = False,
) -> Accelerator:
    """Wrap `design`. `values` are from `socket_values`, and `record` holds the generator's parameters."""
    kind, wrapping = SOCKETS[socket], validate(DmaParameters, values)
    wanted = wrapping.dma or dma or not kind.has_streams
    many = wrapping.model_dump(include={"max_packets", "ring"}, exclude_defaults=True)
    if many and design.origin.uses_memory:
        raise InputError(f"{design.name} is no stream design, so {min(many)} means nothing. Leave it out.")
    if wrapping.ring and wanted:
        raise InputError(
            "A ring's inputs are streams, and here they would be in memory. Leave dma or ring out."
        )
    if not takes_dma(design):
        if "bus" in values:
            raise InputError(f"{design.name} has a memory port of a fixed width. Leave bus out.")
        if wanted and design.streams and design.origin is not design:
            design, record = with_dma(design, design.bus_bits, **many), {"dma": True} | dict(record)
        elif many:
            design = with_dma(design, design.bus_bits, [tensor.name for tensor in design.tensors], **many)
        elif wanted and design.streams:
            raise InputError(
                f"{design.name} has stream ports beside its memory port, and DMA cannot be added to those. "
                "Use a socket with streams, such as axi, and leave dma out."
            )
    elif wanted:
        if "dma" in values and not wrapping.dma:
            raise InputError(f"{design.name} is a stream design, and needs DMA here. Leave dma=false out.")
        design = with_dma(design, wrapping.bus, **many)
        record = {"dma": True, "bus": wrapping.bus} | dict(record)
    elif wrapping.ring:
        design, record = with_dma(design, wrapping.bus, **many), {"bus": wrapping.bus} | dict(record)
    elif unused := [*many, *(["bus"] * ("bus" in values))]:
        raise InputError(
            f"{design.name} has no memory port, so {unused[0]} means nothing. Leave it out, or add -p dma=true."
        )
    accelerator = Accelerator(design, name, validate(kind.Options, values), {**record, **many})
    if spare := values.keys() - DmaParameters.model_fields.keys() - accelerator.wrapper.parameters.keys():
        raise InputError(accelerator.wrapper.why_unused(min(spare)))
    return accelerator


def takes_dma(design: Design) -> bool:
    return not design.uses_memory
