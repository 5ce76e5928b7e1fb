"""A polyphase filter bank, which splits a band into equal channels."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tilewright.hls import Signed, Stream, as_channels, cast, const, delay, dot, kernel, lookup, place
from tilewright.hls.kernel import Signal, Value
from tilewright.hls.library.checks import need_fixed, need_stream, power_of_two, whole
from tilewright.hls.library.dsp.fourier import MOST_POINTS, fft
from tilewright.hls.library.dsp.polyphase import finest
from tilewright.hls.values.source import mistake
from tilewright.hls.values.types import Type

MOST_TAPS_A_CHANNEL = 64


def channeliser(
    x: Stream, channels: int, taps: ArrayLike, *, into: Type | None = None, tap_bits: int = 18
) -> Stream:
    """Split `x` into `channels` interleaved signals, each at that fraction of the rate.

    Channel `k` is `x` moved down by `k / channels` of a turn a sample, filtered by the low-pass `taps`, and kept at the
    last sample of each `channels`. It is saturated to `into`, which by default has room for any result, and the finer
    steps that the narrower band deserves.
    """
    need_stream("channeliser", x, channels=False)
    sample, weights = need_fixed("channeliser", x), np.asarray(taps)
    stages = power_of_two("channeliser", "channels", channels, 2, MOST_POINTS).bit_length() - 1
    most, tap_bits = MOST_TAPS_A_CHANNEL * channels, whole("channeliser", "tap_bits", tap_bits, 2, 32)
    shaped = weights.ndim == 1 and len(weights) <= most and weights.dtype.kind in "iuf"
    if not shaped or not np.isfinite(weights).all() or not weights.any():
        raise mistake(
            f"channeliser() needs a row of 1 to {most:,} real taps, not all 0.",
            f"Give a low-pass filter, such as scipy.signal.firwin({8 * channels}, 1 / {channels}).",
        )
    if into and (not into.signed or into.is_float):
        raise mistake(f"channeliser() cannot give {into}.", "Give a signed type, such as Signed(18, 16).")
    gain = math.ceil(math.log2(1.5 * np.abs(weights).sum()))
    frac = into.frac if into else sample.frac + (stages + 1) // 2
    result = into or Signed(max(sample.width + (not sample.signed) - sample.frac + gain + frac, 2), frac)
    # A row for each place in a block. The transform divides by `channels` again.
    phases = np.pad(weights, (0, -len(weights) % channels)).reshape(-1, channels).T[::-1] * float(channels)
    table = const(phases, finest(phases, tap_bits))

    @kernel
    def branches(x: Signal, phase: Value) -> Signal:
        total = dot(lookup(table, phase), [delay(x, blocks) for blocks in range(phases.shape[1])])
        reach = (
            np.abs(phases).sum(axis=1).max()
            * 1.001
            * max(-sample.low, sample.high)
            * 2.0 ** (frac - sample.frac)
        )
        return cast(total, Signed(math.ceil(reach + 1).bit_length() + 1, frac), "half_up", "saturate")

    sums = branches(as_channels(x, channels), place(x, channels))
    return as_channels(fft(as_channels(sums, 1), channels, shift=stages, out_bits=result.width), channels)
