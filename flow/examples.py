"""The example from which a plain function takes its types and shapes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilewright.errors import InputError
from tilewright.formats.config import Config, read_whole_config
from tilewright.formats.natural import read_natural
from tilewright.hls.interface.design import Generator, PlainFunction

Example = Mapping[str, object] | None


def with_example(generator: Generator, example: Example, config: str | Path | None = None) -> Generator:
    """A plain function's generator for these arguments and the config file's, or any other generator as it is."""
    if not isinstance(generator, PlainFunction):
        if example:
            raise InputError(
                f"{generator.name} has types of its own, so data does not change what is built. "
                f"Leave {min(example)} out here, and give it to model, sim or run."
            )
        return generator
    given = read_whole_config(config) if config else Config({})
    values = split(generator, given.inputs, given.settings)[0] | _named(example)
    return generator.typed({name: _loaded(name, value) for name, value in values.items()})


def merged(inputs: Example, settings: Example) -> dict[str, object]:
    inputs, settings = _named(inputs), _named(settings)
    if twice := inputs.keys() & settings.keys():
        raise InputError(f"{min(twice)} is given both as an input and as a setting. Give it once.")
    return inputs | settings


def split(
    generator: Generator, inputs: Example, settings: Example
) -> tuple[dict[str, object], dict[str, object]]:
    """A plain function's job as its example, and the addresses that it sets besides. Any other has neither."""
    if not isinstance(generator, PlainFunction):
        return {}, {}
    example = merged(inputs, settings)
    addresses = [
        name for name in settings or () if name.endswith("_address") and name not in generator.arguments
    ]
    return example, {name: example.pop(name) for name in addresses}


def _named(values: Example) -> dict[str, object]:
    if not isinstance(values, Mapping | None):
        raise InputError("Give each argument by its name, in a dict such as {'x': value}.")
    return dict(values or {})


def _loaded(name: str, value: object) -> object:
    files: list[Any] = value if isinstance(value, list) and value else [value]
    return read_natural(files, name) if all(isinstance(file, Path) for file in files) else value
