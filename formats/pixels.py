"""How a picture's pixels become the real values that a network was trained on."""

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.choices import DataFile
from tilewright.formats.layout import Array, PixelScaling

SCALING_CHOICES = ("range", "mean", "std")


def chosen_scaling(source: DataFile, channels: int) -> PixelScaling | None:
    """What the file's choices say: black and white go to the ends of `range`, and then `mean` and `std` apply."""
    if not source.choices.keys() & SCALING_CHOICES:
        return None
    each = "one number" + f", or one for each of the {channels} channels" * (channels > 1)
    black, white = _numbers(source, "range", "0,255", (2,), "the values of black and of white, such as -1,1")
    mean, std = (
        _numbers(source, key, unset, (1, channels), each) for key, unset in (("mean", "0"), ("std", "1"))
    )
    if black == white:
        raise InputError(f"For {source.path}, range must have two different ends, such as -1,1.")
    if (std <= 0).any():
        raise InputError(f"For {source.path}, std must be above 0, not {source.choices['std']!r}.")
    if "range" not in source.choices and (
        (std < 1).all() or (0 < mean.min() <= mean.max() < 1 and (std <= 1).all())
    ):
        raise InputError(
            f"For {source.path}, mean and std seem to be for pixels from 0 to 1, as in PyTorch, and these run to 255. "
            f"Give {source.spelled(range='0,1')}, or else :range=0,255"
        )
    step = (white - black) / 255
    return PixelScaling(tuple((mean - black) / step), tuple(std / step))


def _numbers(source: DataFile, key: str, unset: str, counts: tuple[int, ...], wanted: str) -> Array:
    text = source.choices.get(key, unset)
    try:
        numbers = np.array([float(part) for part in text.strip("[]() ").split(",")])
    except ValueError:
        numbers = np.array([])
    if len(numbers) not in counts or not np.isfinite(numbers).all():
        raise InputError(f"For {source.path}, {key} must be {wanted}, with commas between; not {text!r}.")
    return numbers
