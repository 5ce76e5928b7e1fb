"""Checks build-time parameters against a pydantic model, with messages for people."""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from tilewright.errors import InputError
from tilewright.hls.values.words import check_names

Model = TypeVar("Model", bound=BaseModel)
_OPTIONS = {key: f"--{key}" for key in ("target", "clock", "socket", "name")} | {"outputs": "--out"}


@dataclass(frozen=True)
class Parameter:
    name: str
    default: object
    limits: str
    doc: str


def list_parameters(model: type[BaseModel]) -> list[Parameter]:
    return [
        Parameter(name, _default(field), _limits(field), field.description or "")
        for name, field in model.model_fields.items()
    ]


def check_known(given: Collection[str], known: Collection[str], design: str) -> None:
    for key in given:
        if key in _OPTIONS and key not in known:
            raise InputError(f"{design} has no parameter {key!r}. Use the option {_OPTIONS[key]}.")
    check_names("parameter", given, known, "Run-time registers take --set.", design)


def validate(model: type[Model], values: Mapping[str, object]) -> Model:
    """An instance of `model` from those of `values` that it has. Text is read as a TOML value would be."""
    fields = model.model_fields
    chosen = {key: from_text(value, fields[key]) for key, value in values.items() if key in fields}
    for key, value in chosen.items():
        if isinstance(value, bool) and fields[key].annotation in (int, float):
            raise InputError(f"Parameter {key} cannot be {str(value).lower()}: it must be a number.")
    try:
        return model(**chosen)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
        cause = cause.replace("Input should", "it must", 1).split(", unable to")[0]
        name = str(problem["loc"][0]) if problem["loc"] else None
        if name not in fields:
            raise InputError(f"The parameters do not agree: {cause}.") from error
        if problem["type"] == "missing":
            raise InputError(f"Parameter {name} is needed. Give it as -p {name}=VALUE.") from error
        default = _default(fields[name])
        hint = f" The default is {default}." if name in chosen and default is not None else ""
        value = chosen.get(name, default)
        raise InputError(f"Parameter {name} cannot be {value!r}: {cause}.{hint}") from error


def anchor_paths(model: type[BaseModel], values: Mapping[str, object], folder: Path) -> dict[str, object]:
    """`values` with each file name taken as relative to `folder`."""
    paths = {name for name, field in model.model_fields.items() if names_file(field)}
    return {key: str(folder / v) if key in paths and isinstance(v, str) else v for key, v in values.items()}


def names_file(field: FieldInfo) -> bool:
    return Path in _options(field.annotation)


def _options(annotation: object) -> list[object]:
    """The types and literal values that an annotation allows, at any depth."""
    return [option for part in get_args(annotation) for option in _options(part)] or [annotation]


def from_text(value: object, field: FieldInfo | None) -> object:
    """Text as the value that it stands for in `field`."""
    if not isinstance(value, str):
        return value
    options = _options(field.annotation) if field else [object]
    for option in options:
        if isinstance(option, str) and option.lower() == value.lower():
            return option
    if all(option in (str, Path, type(None)) for option in options):
        return value
    try:
        return tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return value


def _default(field: FieldInfo) -> object:
    if field.is_required():
        return None
    return to_jsonable_python(field.get_default(call_default_factory=True, validated_data={}), fallback=str)


def _limits(field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return ", ".join(map(str, get_args(field.annotation)))
    if field.annotation is bool:
        return "true, false"
    bounds = {
        key: getattr(rule, key)
        for rule in field.metadata
        for key in ("ge", "gt", "le", "lt")
        if hasattr(rule, key)
    }
    if bounds.keys() == {"ge", "le"}:
        return f"{bounds['ge']} to {bounds['le']}"
    words = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
    return ", ".join(f"{words[key]} {bound}" for key, bound in bounds.items())
