"""What a generator makes of trained weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilewright.hls.values.types import Words


@dataclass(frozen=True)
class Trained:
    """What the user gave."""

    tensors: Mapping[str, Words]
    prefix: str
    calibration: list[Words]
    """Real inputs of the block."""
    parameters: Any
    """The generator's, as the user set them."""
    settings: Mapping[str, int]
    norm: str | None = None
    """The batch norm that follows a single layer, or `none`, where the names do not tell."""
    epsilon: float | None = None


@dataclass(frozen=True)
class Quantised:
    """A job that runs the block on the first calibration input."""

    parameters: dict[str, Any]
    settings: dict[str, int]
    inputs: dict[str, Words] = field(repr=False)
    scales: dict[str, float]
    """The real value of one step of each activation port."""
    error: dict[str, float]
    """Of the integer block against the float one, over all the calibration inputs."""
    warnings: tuple[str, ...] = ()
    tensors: tuple[str, ...] = field(default=(), kw_only=True)
    """The names of the trained tensors that were used."""


Importer = Callable[[Trained], Quantised]


def error_between(exact: list[Words], quantised: list[Words]) -> dict[str, float]:
    a, b = (np.concatenate([array.ravel() for array in arrays]) for arrays in (exact, quantised))
    tiny = np.finfo(float).tiny
    return {
        "cosine_similarity": float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), tiny)),
        "relative_rms_error": float(np.linalg.norm(a - b) / max(np.linalg.norm(a), tiny)),
        "largest_error": float(np.abs(a - b).max()),
    }
