"""The library's filter between its ports."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tilewright.generators.fir.parameters import Parameters
from tilewright.generators.fir.reference import upfirdn
from tilewright.generators.fir.software import software
from tilewright.generators.fir.taps import Taps, tap_words
from tilewright.hls import (
    Complex,
    Design,
    Job,
    Platform,
    Plot,
    Signed,
    const,
    register,
    sink,
    source,
    stream_design,
)
from tilewright.hls.library.dsp import fir
from tilewright.hls.values.types import Type

SAMPLE = Signed(16)


def build(p: Parameters, platform: Platform) -> Design:
    words = tap_words(p)
    x = source(
        "x", Complex[SAMPLE] if p.complex else SAMPLE, lanes=p.lanes, channels=p.channels, doc="Samples"
    )
    # Taps with `shift` fraction bits divide the sums, which are then rounded to whole numbers.
    tap = Type(p.tap_bits if p.loadable else 32, p.shift, complex=p.complex_taps)
    taps: Any = (
        register("taps", tap[len(words)], words, doc="A tap, as a whole number")
        if p.loadable
        else const((words @ [1, 1j] if p.complex_taps else words) / 2**p.shift, tap)
    )
    registers = [word.name for word in taps.words] if p.loadable else []
    into = Signed(p.out_bits or _exact_bits(p, words)) if p.out_bits or p.shift else None
    y = fir(x, taps, up=p.up, down=p.down, into=into, ii=p.ii)

    def in_use(job: Job) -> Taps:
        return np.reshape([job.settings[name] for name in registers], words.shape) if registers else words

    def reference(job: Job) -> dict[str, np.ndarray]:
        samples = job.inputs["x"]
        signals = [
            upfirdn(in_use(job), samples[c :: p.channels], p.up, p.down, shift=p.shift, out_bits=p.out_bits)
            for c in range(min(p.channels, len(samples)))
        ]
        outputs = np.empty((sum(map(len, signals)), *signals[0].shape[1:]), np.int64)
        for channel, signal in enumerate(signals):
            outputs[channel :: p.channels] = signal
        return {"y": outputs}

    return stream_design(
        "fir",
        sink("y", y, doc="Filtered samples"),
        platform,
        registers=taps.words if p.loadable else (),
        reference=reference,
        plots=lambda job, outputs: _response(in_use(job)),
        multipliers=p.multipliers,
        software=software(p, words, registers),
    )


def _exact_bits(p: Parameters, words: Taps) -> int:
    """The bits that hold any output."""
    gain = words.size << p.tap_bits - 1 if p.loadable else int(np.abs(words).sum())
    return ((gain * -SAMPLE.low >> p.shift) + 1).bit_length() + 1


def _response(words: Taps) -> Iterator[Plot]:
    taps = words @ [1, 1j] if words.ndim == 2 else words
    frequency = np.linspace(-0.5 if words.ndim == 2 else 0, 0.5, 513)
    gain = np.abs(np.exp(-2j * np.pi * np.outer(frequency, np.arange(len(taps)))) @ taps)
    curves = {"gain": 20 * np.log10(np.maximum(gain / (gain.max() or 1), 1e-6))}
    axis = "Frequency / (input rate x up)"
    yield Plot(
        "Frequency response", axis, "Gain below the peak, dB", frequency, curves, "Computed from the taps."
    )
