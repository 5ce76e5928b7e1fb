"""Signal-processing blocks, each a function from streams to a stream. See docs/dsp.md."""

from tilewright.hls.library.dsp.channeliser import channeliser
from tilewright.hls.library.dsp.cic import cic
from tilewright.hls.library.dsp.fft import fft
from tilewright.hls.library.dsp.fir import fir
from tilewright.hls.library.dsp.magnitude import magnitude, power
from tilewright.hls.library.dsp.nco import mixer, nco, phasor
from tilewright.hls.library.dsp.sos import sos

__all__ = ["channeliser", "cic", "fft", "fir", "magnitude", "mixer", "nco", "phasor", "power", "sos"]
