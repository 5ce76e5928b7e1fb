"""TOML files of parameters."""

import tomllib
from pathlib import Path
from typing import Any

from tilewright.errors import InputError
from tilewright.formats.files import read_text


def read_config(path: str | Path) -> dict[str, Any]:
    """The keys of a TOML file, which stand at its top or under `[parameters]`."""
    try:
        table = tomllib.loads(read_text(Path(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Write one parameter a line, as size = 16 or mode = "fast".'
        ) from error
    return (
        table["parameters"]
        if list(table) == ["parameters"] and isinstance(table["parameters"], dict)
        else table
    )
