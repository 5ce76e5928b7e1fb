"""The LiteX socket."""

from tilewright.soc.litex.socket import LitexOptions, LitexSocket

__all__ = ["LitexOptions", "LitexSocket"]
