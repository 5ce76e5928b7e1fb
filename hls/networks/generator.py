"""A model file as a generator, whose parameters default to sizes that suit it."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from tilewright.errors import InputError
from tilewright.formats.networks.layers import Network
from tilewright.hdl.keywords import KEYWORDS
from tilewright.hls.interface.design import Design, Generator
from tilewright.hls.networks.design import NetworkDesign
from tilewright.hls.networks.engine import Engine
from tilewright.hls.networks.placement import TooSmall
from tilewright.hls.networks.program import Lowered, NetworkProgram, compile_network
from tilewright.hls.networks.unrolled.generator import with_unrolled
from tilewright.hls.values.platform import Platform

MACS = 128
_SIZES = [1 << bits for bits in range(10, 25)]
_LEAST = 1 << 14
_AMPLE = {"activation_bytes": 1 << 17, "weight_bytes": 1 << 16}
"""A default is larger only if the network cannot run in less."""


def network_generator(network: Network, path: Path) -> Generator:
    usual = Lowered(network, MACS)
    largest, total = usual.weight_bytes()
    weights = _at_least(max(_LEAST, min(total, _AMPLE["weight_bytes"]), largest))
    activations = _activation_bytes(usual, weights, path)
    low, high = _SIZES[0], _SIZES[-1]

    class Parameters(BaseModel):
        model_config = ConfigDict(extra="forbid", frozen=True)

        macs: Literal[32, 64, 128, 256] = Field(128, description="Multiply-accumulate units")
        bus: Literal[32, 64, 128, 256, 512] = Field(64, description="Bits of memory data bus")
        activation_bytes: int = Field(activations, description="On-chip RAM for activations", ge=low, le=high)
        weight_bytes: int = Field(weights, description="On-chip RAM for weights", ge=low, le=high)

        @field_validator("activation_bytes", "weight_bytes")
        @classmethod
        def _power_of_two(cls, size: int) -> int:
            if size not in _SIZES:
                raise ValueError(f"it must be a power of two, such as {_at_least(size)}")
            return size

    def build(p: Parameters, platform: Platform) -> Design:
        lowered = usual if p.macs == MACS else Lowered(network, p.macs)
        program = _fitted(lowered, Engine(p.macs, p.activation_bytes, p.weight_bytes), path)
        return NetworkDesign(name=name, platform=platform, network=network, program=program, bus=p.bus)

    name = re.sub(r"[^A-Za-z0-9]+", "_", path.stem).strip("_")
    name = (name if name[:1].isalpha() and name not in KEYWORDS else f"net_{name}")[:48].rstrip("_")
    summary = f"An int8 network of {len(network.layers)} layers and {network.macs:,} MACs"
    return with_unrolled(Generator(name, summary, Parameters, build), network)


def _at_least(size: int) -> int:
    return next((each for each in _SIZES if each >= size), _SIZES[-1])


def _activation_bytes(lowered: Lowered, weight_bytes: int, path: Path) -> int:
    """The least with which nothing goes through memory, or past the ample size, with which the network runs."""
    for size in _SIZES[_SIZES.index(_LEAST) :]:
        try:
            program = compile_network(lowered, Engine(MACS, size, weight_bytes))
        except TooSmall as error:
            layer = error.layer
            continue
        if not program.scratch_bytes or size >= _AMPLE["activation_bytes"]:
            return size
    raise _too_large(lowered, layer, path)


def _fitted(lowered: Lowered, engine: Engine, path: Path) -> NetworkProgram:
    """Raises `InputError` with sizes that would do."""
    sizes, first = vars(engine).copy(), None
    while True:
        try:
            program = compile_network(lowered, Engine(**sizes))
            break
        except TooSmall as error:
            first, sizes[error.parameter] = first or error, 2 * sizes[error.parameter]
            if sizes[error.parameter] > _SIZES[-1]:
                raise _too_large(lowered, error.layer, path) from error
    if first is None:
        return program
    raised = " ".join(f"-p {key}={size}" for key, size in sizes.items() if size != getattr(engine, key))
    raise InputError(
        f"Layer {first.layer} ({lowered.network.layers[first.layer].kind}) of {path} does not fit "
        f"{first.parameter}={getattr(engine, first.parameter)}. Use {raised}."
    )


def _too_large(lowered: Lowered, layer: int, path: Path) -> InputError:
    return InputError(
        f"Layer {layer} ({lowered.network.layers[layer].kind}) of {path} is too large for any engine: it needs over "
        f"{_SIZES[-1] >> 20} MiB on chip at once, or has a map over 65,536 pixels wide. Make the layer smaller."
    )
