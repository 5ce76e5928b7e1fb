"""The parameter `arch`, which chooses between the engine and the unrolled kernel."""

from collections.abc import Generator as Yields
from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, create_model, model_validator

from tilewright.formats.networks.layers import Network
from tilewright.hls.interface.design import Design, Generator
from tilewright.hls.kernel.pipeline import MOST_II, Multipliers
from tilewright.hls.networks.unrolled.design import unrolled_design
from tilewright.hls.values.platform import Platform

_UNROLLED = ("ii", "multipliers")


class Architecture(BaseModel):
    """Any field that a subclass adds is the engine's. Iterating gives only the fields of the chosen `arch`."""

    arch: Literal["engine", "unrolled"] = Field(
        "engine", description="An engine that reads weights from memory, or one kernel that holds them"
    )
    ii: int = Field(1, ge=1, le=MOST_II, description="Cycles an inference, with arch=unrolled")
    multipliers: Multipliers = Field("auto", description="Where products go, with arch=unrolled")

    def _applies(self, key: str) -> bool:
        return key == "arch" or (key in _UNROLLED) == (self.arch == "unrolled")

    def __iter__(self) -> Yields[tuple[str, Any], None, None]:
        return (pair for pair in super().__iter__() if self._applies(pair[0]))

    @model_validator(mode="after")
    def _all_apply(self) -> Self:
        # A stream design's `bus` is the socket's, which takes it with dma=true and refuses it without.
        if spare := sorted(key for key in self.model_fields_set - {"bus"} if not self._applies(key)):
            other = "engine" if self.arch == "unrolled" else "unrolled"
            raise ValueError(
                f"{spare[0]} means nothing with arch={self.arch}. Leave it out, or use -p arch={other}"
            )
        return self


def with_unrolled(engine: Generator, network: Network) -> Generator:
    """The generator of the network's `engine`, with `arch` and the unrolled kernel's parameters added."""
    parameters = create_model("Parameters", __base__=(Architecture, engine.parameters))

    def build(p: Architecture, platform: Platform) -> Design:
        if p.arch == "engine":
            return engine.build(p, platform)
        return unrolled_design(engine.name, network, platform, ii=p.ii, multipliers=p.multipliers)

    return replace(engine, parameters=parameters, build=build)
