"""Runs a stream design from memory to memory."""

from tilewright.hls.dma.design import with_dma

__all__ = ["with_dma"]
