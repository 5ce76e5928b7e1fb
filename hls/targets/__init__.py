"""The targets. Each file here, but for `record.py`, defines one as `TARGET`."""

import importlib
import pkgutil

from tilewright.errors import InputError
from tilewright.hls.targets.record import Area, Fabric, Part, Target

__all__ = ["FABRICS", "TARGETS", "Area", "Fabric", "Part", "Target", "find_target"]

_FILES = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "record"]
_FOUND: list[Target] = [importlib.import_module(f"{__name__}.{name}").TARGET for name in _FILES]

TARGETS = {
    target.name: target
    for target in sorted(_FOUND, key=lambda target: (target.standard_cells, -target.clock_mhz))
}
"""By name, FPGAs first and of those the fastest."""
FABRICS = {name: target.fabric for name, target in TARGETS.items() if target.fabric}
"""Of the targets that can be placed and routed."""


def find_target(name: str) -> Target:
    if name not in TARGETS:
        raise InputError(f"The target must be one of {', '.join(TARGETS)}, not {name!r}.")
    return TARGETS[name]
