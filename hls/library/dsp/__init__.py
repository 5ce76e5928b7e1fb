"""Signal-processing blocks, each a function from streams to a stream. See docs/dsp.md."""

from tilewright.hls.library.dsp.fir import fir

__all__ = ["fir"]
