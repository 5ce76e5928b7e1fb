"""Users' arrays as raw fixed-point words."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, count

import numpy as np

from tilewright.errors import InputError
from tilewright.hls.values.expr import Register, Settings
from tilewright.hls.values.ieee import rounded
from tilewright.hls.values.types import Type, Words


def as_words(what: str, array: Words, type: Type) -> Words:
    """`array` in the type's own dtype. Integers are raw words; floats and complex numbers are real values.

    For a float type, all are values, and so is the result.
    """
    if array.dtype.kind == "c":
        if not type.complex:
            raise InputError(
                f"{what} holds complex numbers, but its type {type} is real. Give the real part."
            )
        array = np.stack([array.real, array.imag], axis=-1)
    if array.dtype.kind not in "biufO":
        raise InputError(f"{what} must hold numbers, not {array.dtype.name}.")
    if type.is_float:
        values = rounded(array, type)
        if (lost := np.isinf(values) & np.isfinite(array.astype(np.longdouble))).any():
            raise InputError(
                f"{what} holds {array[lost][0]}, which is too large for {type.scalar}. Scale it, or write inf."
            )
        return values
    scale = 2.0**type.frac if array.dtype.kind == "f" else 1
    words = np.rint(array.astype(np.float64) * scale) if array.dtype.kind == "f" else array
    if (
        words.size
        and not type.low <= np.asarray(words.min()).item() <= np.asarray(words.max()).item() <= type.high
    ):
        place = tuple(int(i) for i in np.argwhere(~((words >= type.low) & (words <= type.high)))[0])
        low, high = (type.low, type.high) if scale == 1 else (type.low / scale, type.high / scale)
        where = f" at index {list(place)}" if place else ""
        hint = type.signed_hint(array[place]) if array.dtype.kind != "f" else ""
        if hint and type.signed:
            hint += f" If the data is unsigned, as pixels are, subtract {-type.low} from every value instead."
        if scale != 1 and (array == np.rint(array)).all():
            hint = ' Floats are real values: save raw words as integers, as with fmt="%d" or int16(x).'
        raise InputError(
            f"{what} holds {array[place]}{where}, but {type.scalar} runs from {low} to {high}.{hint}"
        )
    if type.dtype == object:
        return np.asarray(np.frompyfunc(int, 1, 1)(words), dtype=object)
    return words.astype(type.dtype, order="C", copy=False)


def random_words(rng: np.random.Generator, type: Type, shape: Sequence[int]) -> Words:
    """Words drawn evenly from the type's whole range; or floats of either sign, spread over some octaves round 1."""
    if type.is_float:
        octaves = min(type.bias // 4, 4)
        return rounded(rng.normal(size=shape) * 2.0 ** rng.integers(-octaves, octaves + 1, shape) / 4, type)
    if type.dtype != object:
        return rng.integers(type.low, type.high, shape, type.dtype, endpoint=True)
    limbs = rng.integers(0, 1 << 32, (-(-type.width // 32), *shape)).astype(object)
    return wrap(np.sum([limb << (32 * n) for n, limb in enumerate(limbs)], axis=0), type)


def wrap(words: Words, type: Type) -> Words:
    """`words` modulo the type's range, in its own dtype."""
    if words.dtype == object or type.dtype == object:
        return ((words.astype(object) - type.low) % (1 << type.width) + type.low).astype(type.dtype)
    spare = 8 * type.dtype.itemsize - type.width
    return (words.astype(type.dtype) << spare) >> spare


def check_names(
    kind: str, given: Iterable[str], known: Collection[str], otherwise: str = "", owner: str = "This design"
) -> None:
    """Refuse a name that the design does not have. `otherwise` is the hint if none that it has is close."""
    for name in given:
        if name not in known:
            spellings = {other.lower(): other for other in known}
            close = difflib.get_close_matches(name.lower().replace("-", "_"), spellings, 1)
            hint = f"Did you mean {spellings[close[0]]}? " if close else otherwise and f"{otherwise} "
            raise InputError(f"{owner} has no {kind} {name!r}. {hint}It has: {', '.join(known) or 'none'}.")


def unique_name(wanted: str, taken: set[str]) -> str:
    """`wanted`, or if that is `taken`, `wanted` and a number. The result is then taken too."""
    name = next(n for n in chain([wanted], (f"{wanted}_{k}" for k in count(2))) if n not in taken)
    taken.add(name)
    return name


def check_settings(registers: Sequence[Register], settings: Settings) -> None:
    """Refuse an unknown register, or an illegal value."""
    by_name = {register.name: register for register in registers}
    check_names("register", settings, by_name)
    for name, value in settings.items():
        by_name[name].check(value)
