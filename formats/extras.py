"""Libraries that only some formats need."""

import importlib
from types import ModuleType

from tilewright.errors import ToolError


def optional(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ToolError(
            f'{purpose} need the {extra} extra. In the Tilewright folder, run: pip install ".[{extra}]"'
        ) from error
