"""The devices that can be placed and routed."""

from dataclasses import dataclass

from tilewright.errors import InputError
from tilewright.synth.area import FAMILIES

_ECP5 = ("12k", "25k", "45k", "85k", "um-25k", "um-45k", "um-85k", "um5g-25k", "um5g-45k", "um5g-85k")
_ICE40_PACKAGES = {
    "lp384": "qn32",
    "lp1k": "cm81",
    "lp4k": "cm225",
    "lp8k": "cm225",
    "hx1k": "tq144",
    "hx4k": "tq144",
    "hx8k": "ct256",
    "up3k": "sg48",
    "up5k": "sg48",
    "u4k": "sg48",
}
_DEVICES = {"ecp5": (_ECP5, "85k"), "ice40": (tuple(_ICE40_PACKAGES), "up5k")}


@dataclass(frozen=True)
class Device:
    target: str
    name: str
    speed: int | None
    """The speed grade, where the family has them."""

    def __str__(self) -> str:
        return f"{self.target} {self.name}" + (f", speed grade {self.speed}" if self.speed else "")

    @property
    def synthesis(self) -> str:
        """The Yosys command. Only the Ultra devices among the iCE40s have multipliers."""
        plain = self.target == "ice40" and not self.name.startswith("u")
        return "synth_ice40" if plain else FAMILIES[self.target].command

    @property
    def arguments(self) -> list[str]:
        """What tells nextpnr about it."""
        if self.target == "ice40":
            return [f"--{self.name}", "--package", _ICE40_PACKAGES[self.name], "--pcf-allow-unconstrained"]
        return [f"--{self.name}", "--package", "CABGA381", "--speed", str(self.speed)]


def choose_device(target: str, name: str | None = None, speed: int | None = None) -> Device:
    """The device that the user asked for, or the family's default. Raises `InputError`."""
    if target not in _DEVICES:
        raise InputError(
            f"Place and route is for the targets {' and '.join(_DEVICES)}, not {target}. Add --target ecp5."
        )
    names, default = _DEVICES[target]
    name = default if name is None else name.lower()
    if name not in names:
        raise InputError(f"The {target} device must be one of {', '.join(names)}, not {name!r}.")
    if target == "ice40":
        if speed is not None:
            raise InputError("An ice40 has no speed grades: lp, hx or up sets its speed. Leave --speed out.")
        return Device(target, name, None)
    grades = (8,) if name.startswith("um5g") else (6, 7, 8)
    if speed is not None and speed not in grades:
        raise InputError(f"The speed grade of {name} must be {' or '.join(map(str, grades))}, not {speed}.")
    return Device(target, name, speed or 8)
