"""What designs there are, and what each one takes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from tilewright.errors import InputError
from tilewright.flow.building import build
from tilewright.flow.examples import with_example
from tilewright.flow.parameters import Parameter, list_parameters
from tilewright.flow.sockets import DmaParameters, SocketParameters, takes_dma
from tilewright.flow.sources import find_generator, shipped_names
from tilewright.formats.documents import Json
from tilewright.soc.accelerator import Entries


@dataclass(frozen=True)
class Description:
    """A design's parameters, and the registers and data that it has with the chosen ones."""

    name: str
    summary: str
    parameters: list[Parameter]
    registers: Entries
    inputs: Entries
    outputs: Entries
    layers: list[Json] = field(default_factory=list)
    """Of a network."""

    def to_json(self) -> dict[str, object]:
        return {key: value for key, value in asdict(self).items() if key != "layers" or value}


def list_designs() -> dict[str, str]:
    """The shipped designs, each with its summary."""
    return {name: find_generator(name).summary for name in shipped_names()}


def describe(design: object, parameters: Mapping[str, object] | None = None, **choices: Any) -> Description:
    """Takes the arguments of `build`."""
    design = find_generator(design, choices.pop("calibration", None))
    generator = with_example(design, choices.pop("example", None), choices.get("config"))
    accelerator = build(generator, parameters, **choices)
    listed = list_parameters(generator.parameters)
    wrapping = list_parameters(DmaParameters) if takes_dma(accelerator.design.origin) else []
    wrapping += [p for p in list_parameters(SocketParameters) if p.name in accelerator.wrapper.parameters]
    listed += [p for p in wrapping if p.name not in generator.parameters.model_fields]
    manifest = accelerator.manifest
    limits = {slot.name: {"limits": register.limits} for slot, register in accelerator.registers.settable}
    registers = {name: entry | limits.get(name, {}) for name, entry in manifest["registers"].items()}
    return Description(
        generator.name,
        generator.summary,
        listed,
        registers,
        manifest["inputs"],
        manifest["outputs"],
        accelerator.design.layers(),
    )


def forms(
    design: object, parameters: Mapping[str, object] | None = None, **choices: object
) -> list[tuple[str, str]]:
    """The design's loops as text: as written, and after each transform. Takes the arguments of `build`."""
    built = build(design, parameters, **choices).design.origin  # type: ignore[arg-type]
    if built.forms is None:
        raise InputError(
            f"{built.name} has no loops to print. Only a function, a @procedure or a @loop_nest has them."
        )
    return list(built.forms())
