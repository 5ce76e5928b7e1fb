"""Plain ports, for a block inside the user's own RTL."""

from tilewright.soc.plain.socket import PlainOptions, PlainSocket

__all__ = ["PlainOptions", "PlainSocket"]
