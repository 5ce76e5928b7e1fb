"""Finds a convolution and its batch norm among trained tensors, and folds them into one float layer."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tilewright.errors import InputError
from tilewright.generators.conv.reference import Array, correlate

EPSILON = 1e-5
"""Batch norm's, which checkpoints do not store. It is PyTorch's default."""
NORM_PARTS = ("weight", "bias", "running_mean", "running_var")
SHOWN = 24


@dataclass(frozen=True)
class FloatLayer:
    weights: Array
    bias: Array

    def __call__(self, x: Array, stride: int = 1, padding: tuple[int, ...] = (0, 0, 0, 0)) -> Array:
        return correlate(x, self.weights, stride, padding) + self.bias


def join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def missing(tensors: Mapping[str, Array], name: str, endings: Sequence[str]) -> InputError:
    """Names what is not there, and the prefixes under which the file does have one of `endings`."""
    held = [
        key.removesuffix(end).rstrip(".")
        for key, t in tensors.items()
        for end in endings
        if key.endswith(end) and t.ndim == 4
    ]
    close = sorted(difflib.get_close_matches(name, held, SHOWN, 0))
    others = f", and {len(held) - SHOWN} more" if len(held) > SHOWN else ""
    listed = (
        f"Prefixes that it has: {', '.join(close)}{others}."
        if held
        else f"Its tensors include: {', '.join(list(tensors)[:SHOWN])}."
    )
    return InputError(f"The file has no tensor {name}. {listed}")


def find_layer(
    tensors: Mapping[str, Array],
    conv: str,
    shape: Sequence[int | None] = (None,) * 4,
    *,
    endings: Sequence[str] = (".weight",),
) -> FloatLayer:
    """The convolution named `conv`, whose weights must have `shape` where that is not None.

    Its batch norm is found by the names of torchvision, timm and transformers. It may have a bias instead, or neither.
    """

    def fetch(name: str, wanted: Sequence[int | None]) -> Array:
        if name not in tensors:
            raise missing(tensors, name, endings)
        found = tensors[name]
        if found.ndim != len(wanted) or any(
            n not in (None, size) for n, size in zip(wanted, found.shape, strict=True)
        ):
            expected = ", ".join(
                letter if n is None else str(n)
                for n, letter in zip(wanted, ("O", "I", "KH", "KW"), strict=False)
            )
            raise InputError(f"Tensor {name} has shape {found.shape}, and must have ({expected}).")
        if found.dtype.kind != "f" or not np.isfinite(found).all():
            raise InputError(
                f"Tensor {name} must hold finite floats, "
                f"and holds {found.dtype.name} from {found.min()} to {found.max()}."
            )
        return found.astype(np.float64)

    weights = fetch(join(conv, "weight"), shape)
    each = (len(weights),)
    bias = fetch(join(conv, "bias"), each) if join(conv, "bias") in tensors else np.zeros(each)
    norm = re.sub(
        r"conv(\d*)$",
        r"bn\1",
        re.sub(r"convolution$", "normalization", re.sub(r"downsample\.0$", "downsample.1", conv)),
    )
    if norm == conv or not any(join(norm, part) in tensors for part in NORM_PARTS):
        return FloatLayer(weights, bias)
    gain, offset, mean, variance = (fetch(join(norm, part), each) for part in NORM_PARTS)
    if variance.min() < 0:
        raise InputError(
            f"Tensor {join(norm, 'running_var')} holds {variance.min()}, and a variance cannot be negative."
        )
    gain = gain / np.sqrt(variance + EPSILON)
    return FloatLayer(weights * gain[:, None, None, None], (bias - mean) * gain + offset)
