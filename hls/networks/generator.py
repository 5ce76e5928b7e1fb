"""A model file as a generator, whose parameters default to sizes that suit it."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from tilewright.errors import InputError
from tilewright.formats.networks import read_network
from tilewright.formats.networks.layers import Network
from tilewright.hdl.keywords import KEYWORDS
from tilewright.hls.interface.design import Design, Generator
from tilewright.hls.networks import operators  # noqa: F401 (it tells the readers of each)
from tilewright.hls.networks.design import engine_design
from tilewright.hls.networks.engine import Engine, Rates
from tilewright.hls.networks.fusion import Lowered
from tilewright.hls.networks.placement import TooSmall, place
from tilewright.hls.networks.program import NetworkProgram, compile_network
from tilewright.hls.networks.unrolled.generator import with_unrolled
from tilewright.hls.targets import TARGETS
from tilewright.hls.values.platform import Platform

MACS, BUS = 128, 64
_SIZES = [1 << bits for bits in range(10, 25)]
_LEAST, _AMPLE_ACTIVATIONS, _AMPLE_WEIGHTS = 1 << 14, 1 << 17, 1 << 16
_BLOCK_DEPTH = 512
"""A RAM of fewer words takes as many blocks."""


def calibrated_generator(path: Path, calibration: Path) -> Generator:
    """For a float ONNX model. Its designs say how far they are from that."""
    from tilewright.hls.networks.calibration import quantise

    network, errors = quantise(path, calibration)
    generator = network_generator(path, network)

    def build(parameters: BaseModel, platform: Platform) -> Design:
        design = generator.build(parameters, platform)
        design.quantisation = errors
        return design

    return replace(generator, build=build)


def network_generator(path: Path, given: Network | None = None) -> Generator:
    network = given or read_network(path)

    @cache
    def lowered(macs: int, rates: Rates) -> Lowered:
        return Lowered(network, macs, rates)

    @cache
    def sized(macs: int) -> Engine:
        return _suitable(lowered(macs, Rates.of(macs, TARGETS[Platform.target], BUS)), path)

    def size(name: str, description: str) -> Any:
        return Field(getattr(sized(MACS), name), description=description, ge=_SIZES[0], le=_SIZES[-1])

    class Parameters(BaseModel):
        model_config = ConfigDict(extra="forbid", frozen=True)

        macs: Literal[32, 64, 128, 256, 512, 1024, 2048, 4096] = Field(
            128, description="Multiply-accumulate units"
        )
        bus: Literal[32, 64, 128, 256, 512] = Field(64, description="Bits of memory data bus")
        activation_bytes: int = size(
            "activation_bytes", "On-chip RAM for activations; its default grows with macs"
        )
        weight_bytes: int = size("weight_bytes", "On-chip RAM for weights; its default grows with macs")
        state: bool = Field(sized(MACS).state, description="The register resume, for networks with state")
        wide: bool = Field(
            sized(MACS).wide, description="16-bit arithmetic, for LSTMs, layer norms and odd resizes"
        )

        @field_validator("activation_bytes", "weight_bytes")
        @classmethod
        def _power_of_two(cls, size: int) -> int:
            if size not in _SIZES:
                raise ValueError(f"it must be a power of two, such as {_at_least(size)}")
            return size

        def model_post_init(self, context: object) -> None:
            for name in {"activation_bytes", "weight_bytes"} - self.model_fields_set:
                self.__dict__[name] = getattr(sized(self.macs), name)

    def build(p: Parameters, platform: Platform) -> Design:
        rates = Rates.of(p.macs, TARGETS[platform.target], p.bus)
        needs = sized(MACS)
        if lacking := [key for key in ("state", "wide") if getattr(needs, key) > getattr(p, key)]:
            raise InputError(f"{path} cannot run with {lacking[0]}=false. Leave {lacking[0]} out.")
        engine = Engine(
            p.macs, p.activation_bytes, p.weight_bytes, needs.inputs, needs.outputs, p.state, p.wide
        )
        program = _fitted(lowered(p.macs, rates), engine, path)
        return engine_design(name, network, program, rates, platform)

    name = re.sub(r"[^A-Za-z0-9]+", "_", path.stem).strip("_")
    name = (name if name[:1].isalpha() and name not in KEYWORDS else f"net_{name}")[:48].rstrip("_")
    summary = f"An int8 network of {len(network.layers)} layers and {network.macs:,} MACs"
    return with_unrolled(Generator(name, summary, Parameters, build), network)


def _at_least(size: int) -> int:
    return next((each for each in _SIZES if each >= size), _SIZES[-1])


def _suitable(lowered: Lowered, path: Path) -> Engine:
    """The least RAMs that hold all the weights and every activation, up to an ample size, or past it that the network
    runs in. What is ample grows with the array."""
    shape, (largest, total) = lowered.shape, lowered.weight_bytes()
    deep = _BLOCK_DEPTH * shape.weight_word
    weights = _at_least(max(_LEAST, deep // 2, min(total, max(_AMPLE_WEIGHTS, deep)), largest))
    for size in _SIZES[_SIZES.index(max(_LEAST, _BLOCK_DEPTH * shape.lanes)) :]:
        try:
            if not place(lowered, size).spills or size >= max(_AMPLE_ACTIVATIONS, deep):
                network, wide = lowered.network, any(work.is_wide for work in lowered.every_work)
                return Engine(
                    shape.macs,
                    size,
                    weights,
                    len(network.inputs),
                    len(network.outputs),
                    bool(network.state),
                    wide,
                )
        except TooSmall as error:
            layer = error.layer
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
        f"{_SIZES[-1] >> 20} MiB on chip at once. Make the layer smaller."
    )
