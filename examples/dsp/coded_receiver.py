"""The QPSK receiver, and after it a procedure that corrects its errors."""

from qpsk_receiver import SAMPLE, qpsk_receiver
from viterbi import encode, viterbi

from tilewright.hls import Signed, cast, design, kernel
from tilewright.hls.library.dsp import signals


@kernel
def soften(symbol):
    """For each part, from 0 for a sure 0 to 7 for a sure 1."""
    return [3 - cast(8 * part, Signed(3), "floor", "saturate") for part in (symbol.real, symbol.imag)]


@design(
    stimulus={"x": lambda rng, shape: signals.qpsk(rng, shape[0], snr_db=8, ppm=100, code=encode)[0]},
    plots=lambda symbols: signals.constellation("Symbols, before decoding", symbols),
)
def coded_receiver(x: SAMPLE):
    symbols = qpsk_receiver(x)
    return {"bits": viterbi(soften(symbols)), "symbols": symbols}
