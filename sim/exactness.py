"""How near the model is to NumPy, for outputs whose last bits NumPy leaves open."""

import numpy as np

from tilewright.hls.values.types import Words
from tilewright.sim.result import Mismatch, Nearness, compare


def nearness(name: str, reference: Words, modelled: Words, tolerance: float) -> tuple[Nearness, list[str]]:
    """Also gives the faults: an error beyond `tolerance`, and NaNs or infinities that do not match."""
    finite = np.isfinite(reference) & np.isfinite(modelled)
    wanted, seen = (np.where(finite, each, 0).astype(np.float64) for each in (reference, modelled))
    # Halves keep the difference of two large numbers finite.
    gaps = np.abs(wanted / 2 - seen / 2)
    scale = np.abs(wanted).max(initial=0) or np.abs(seen).max(initial=0) or 1
    with np.errstate(over="ignore"):
        error = float(min(gaps.max(initial=0) / scale * 2, np.finfo(np.float64).max))
    faults = []
    count, examples = compare(name, np.where(finite, 0, reference), np.where(finite, 0, modelled))
    if count:
        faults.append(
            f"the model's NaNs and infinities differ from the reference's in {count} values: {examples[0]}"
        )
    if error > tolerance:
        index = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
        worst = Mismatch(name, index, float(wanted[index]), float(seen[index]))
        faults.append(
            f"the model differs from the reference by {error:.2g} of the largest magnitude, "
            f"and may by {tolerance:g}: {worst}"
        )
    return Nearness(not compare(name, reference, modelled)[0], error, tolerance), faults
