"""The dividers of the PLLs of the ECP5 and the iCE40."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from tilewright.errors import InputError


@dataclass(frozen=True)
class Pll:
    mhz: float
    parameters: dict[str, int]
    """Of the family's primitive."""


def _ecp5(oscillator: float) -> Iterator[Pll]:
    """The detector takes 10 MHz or more, and the VCO runs at 400 to 800 MHz, and as near to 600 as it can.

    CLKOP is the feedback. It is also the clock where that is a multiple of the detector's rate, and else CLKOS is.
    """
    references = range(1, int(oscillator / 10) + 1)
    for reference, feedback in product(references, range(1, 81)):
        if 10 <= (mhz := oscillator * feedback / reference) <= 400:
            output = min(range(1, 129), key=lambda divider: (abs(mhz * divider - 600), -divider))
            yield Pll(mhz, {"CLKI_DIV": reference, "CLKFB_DIV": feedback} | _output("CLKOP", output))
    loops = sorted(
        product(references, range(1, 129)), key=lambda each: abs(oscillator / each[0] * each[1] - 600)
    )
    for (reference, feedback), output in product(loops, range(1, 129)):
        if 400 <= (vco := oscillator * feedback / reference) <= 800 and 10 <= vco / output <= 400:
            outputs = _output("CLKOP", feedback) | _output("CLKOS", output)
            yield Pll(vco / output, {"CLKI_DIV": reference, "CLKFB_DIV": 1} | outputs)


def _output(name: str, divider: int) -> dict[str, int]:
    return {f"{name}_DIV": divider, f"{name}_CPHASE": max(divider // 2 - 1, 0)}


def _ice40(oscillator: float) -> Iterator[Pll]:
    """The detector takes 10 MHz or more, and the VCO runs at 533 to 1,066 MHz."""
    for reference, feedback, output in product(
        range(1, int(oscillator / 10) + 1), range(1, 129), range(1, 7)
    ):
        detector = oscillator / reference
        if 533 <= (vco := detector * feedback) <= 1066 and 16 <= (mhz := vco / 2**output) <= 275:
            band = 1 + sum(detector >= edge for edge in (17, 26, 44, 66, 101))
            yield Pll(
                mhz, {"DIVR": reference - 1, "DIVF": feedback - 1, "DIVQ": output, "FILTER_RANGE": band}
            )


def choose_pll(target: str, oscillator_mhz: float, clock_mhz: float) -> Pll:
    """The setting with the fastest clock that is no faster than `clock_mhz`."""
    settings = list({"ecp5": _ecp5, "ice40": _ice40}[target](oscillator_mhz))
    low, high = (end(pll.mhz for pll in settings) for end in (min, max))
    if not low <= clock_mhz <= high:
        raise InputError(f"This board's PLL gives {low:g} to {high:g} MHz, not {clock_mhz:g}.")
    # A clock that was copied from a message has six digits.
    return max((pll for pll in settings if pll.mhz <= clock_mhz * 1.00001), key=lambda pll: round(pll.mhz, 6))
