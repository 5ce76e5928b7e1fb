"""Signal-processing blocks, each a function from streams to a stream. See docs/dsp.md."""

from tilewright.hls.library.dsp.biquads import sos
from tilewright.hls.library.dsp.filter_bank import channeliser
from tilewright.hls.library.dsp.fourier import fft
from tilewright.hls.library.dsp.integrator_comb import cic
from tilewright.hls.library.dsp.levels import magnitude, power
from tilewright.hls.library.dsp.oscillator import mixer, nco, phasor
from tilewright.hls.library.dsp.polyphase import fir

__all__ = ["channeliser", "cic", "fft", "fir", "magnitude", "mixer", "nco", "phasor", "power", "sos"]
