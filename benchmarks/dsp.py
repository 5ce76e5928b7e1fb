"""The FIR, and the examples of the signal-processing and vision libraries."""

import runpy
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from scipy import signal

from benchmarks.examples import example
from benchmarks.figure import Figure, area, simulated
from tilewright import flow
from tilewright.hls.library.dsp import signals

TAPS = np.rint(signal.firwin(63, 0.2) * 2**15).astype(int)
LOCKED = 500
"""Symbols after which the receiver's errors count."""


def spectrum_error(run=simulated) -> float:
    """The largest error in a bin's amplitude, in dB below the strongest bin."""
    x = signals.tones(np.random.default_rng(0), 4096, {0.1: 0.5, -0.31: 0.001})
    built = example("dsp/spectrum_analyser")
    y = run(built, {"x": x}).outputs["y"] / 2 ** built.design.outputs[0].type.frac
    bins = np.fft.fft(x.reshape(4, -1) * signal.windows.blackmanharris(1024, sym=False)) / 2**7
    exact = np.linalg.norm(bins, axis=0)
    return 20 * np.log10(np.abs(np.sqrt(y) - exact).max() / exact.max())


def recovered_tone(run=simulated) -> tuple[float, float]:
    """The tone's gain, and how far all else lies below it, both in dB."""
    built = example("dsp/down_converter")
    x = signals.tones(np.random.default_rng(0), 16_000, {0.205: 0.1, 0.27: 0.4, -0.1: 0.3})
    with tempfile.TemporaryDirectory() as folder:
        np.rint(x.view(float) * 127.5 + 127.5).astype(np.uint8).tofile(path := Path(folder, "capture.cu8"))
        y = (
            run(built, flow.read_inputs(built, {"x": path}), {"tune": -0.2}).outputs["y"][50:]
            @ [1, 1j]
            / 2**14
        )
    turned = y * np.exp(-2j * np.pi * 0.005 * 16 * np.arange(len(y)))
    return 20 * np.log10(abs(turned.mean()) / 0.1), 20 * np.log10(abs(turned.mean()) / turned.std())


def symbol_errors(ppm: float, symbols: int, run=simulated) -> tuple[int, float]:
    """Wrong symbols after lock, and the symbols' power over their error's in dB. A slip would make most wrong."""
    x, sent = signals.qpsk(np.random.default_rng(1), 4 * symbols, snr_db=20, ppm=ppm)
    y = run(example("dsp/qpsk_receiver"), {"x": x}).outputs["y"][LOCKED : symbols - 20] @ [1, 1j] / 2**14
    lag = max(range(-10, 10), key=lambda lag: np.vdot(sent[LOCKED + lag :][:100], y[:100]).real)
    due = sent[LOCKED + lag :][: len(y)]
    wrong = np.count_nonzero(np.sign(y.real) + 1j * np.sign(y.imag) != 4 * due)
    return wrong, 20 * np.log10(np.linalg.norm(due) / np.linalg.norm(y - due))


def decoded_errors(symbols: int, run=simulated) -> tuple[int, int]:
    """The wrong bits among the receiver's hard decisions after lock, and among the decoder's, at 7 dB a symbol."""
    code, bits = runpy.run_path(str(Path(__file__).parents[1] / "examples/dsp/viterbi.py")), []

    def encode(message):
        bits.extend(message)
        return code["encode"](message)

    x, sent = signals.qpsk(np.random.default_rng(1), 4 * symbols, snr_db=7, ppm=100, code=encode)
    outputs = run(example("dsp/coded_receiver"), {"x": x}).outputs
    y = outputs["symbols"][LOCKED : symbols - 60] @ [1, 1j]
    lag = max(range(-10, 10), key=lambda lag: np.vdot(sent[LOCKED + lag :][:100], y[:100]).real)
    due = sent[LOCKED + lag :][: len(y)]
    before = np.count_nonzero(y.real * due.real < 0) + np.count_nonzero(y.imag * due.imag < 0)
    decoded = outputs["bits"][LOCKED + code["DEPTH"] :][: len(y)]
    return int(before), int(np.count_nonzero(decoded != bits[LOCKED + lag :][: len(y)]))


def camera(height: int, width: int, run=simulated) -> tuple[object, int]:
    """A run on one frame, and its largest difference from OpenCV, whose mosaic is given the same border."""
    x = np.random.default_rng(0).integers(0, 256, (height, width), np.uint8)
    rgb = cv2.cvtColor(np.pad(x, 2, "reflect"), cv2.COLOR_BayerRGGB2RGB)[2:-2, 2:-2]
    expected = cv2.resize(cv2.cvtColor(cv2.medianBlur(rgb, 3), cv2.COLOR_RGB2YCrCb), None, fx=2 / 3, fy=2 / 3)
    result = run(example("dsp/camera"), {"x": x})
    return result, int(np.abs(result.outputs["y"].astype(int) - expected).max())


def figures() -> Iterator[Figure]:
    x = np.random.default_rng(0).integers(-(2**15), 2**15, 8000)
    decimator = flow.build("fir", {"taps": TAPS.tolist(), "down": 4})
    short, long = (simulated(decimator, {"x": x[:count]}) for count in (4000, 8000))
    wrong = np.count_nonzero(long.outputs["y"] != signal.upfirdn(TAPS, x, 1, 4)[:2000])
    yield Figure("`fir`, `down=4`: outputs that differ from `upfirdn`", wrong, 0)
    yield Figure("`fir`, `down=4`: inputs a clock", 4000 / (long.cycles - short.cycles), least=1)
    yield from area("`fir`, `down=4`", decimator, dsps=8)
    on_dsps = flow.build("fir", {"taps": TAPS.tolist(), "down": 4, "multipliers": "dsp"})
    yield from area("`fir`, `down=4`, `multipliers=dsp`", on_dsps, dsps=8)
    yield Figure("`spectrum_analyser`: largest error, against the peak", spectrum_error(), unit=" dB")
    gain, clean = recovered_tone()
    yield Figure("`down_converter`: the tone's gain", gain, unit=" dB")
    yield Figure("`down_converter`: the tone over all else", clean, unit=" dB")
    for ppm in (100, -100):
        wrong, quality = symbol_errors(ppm, 25_000)
        yield Figure(f"`qpsk_receiver`, {ppm:+} ppm: errors in 25,000 symbols", wrong, 0)
        yield Figure(f"`qpsk_receiver`, {ppm:+} ppm: symbols over their error", quality, unit=" dB")
    before, after = decoded_errors(25_000)
    yield Figure("`coded_receiver`, 7 dB: wrong bits in 25,000 symbols, before the decoder", before)
    yield Figure("`coded_receiver`, 7 dB: wrong bits after it", after, before // 100)
    yield from area("`coded_receiver`", example("dsp/coded_receiver"))
    result, difference = camera(1080, 1920)
    yield Figure("`camera`, 1080p: cycles a pixel", result.cycles / (1080 * 1920), 1.01)
    yield Figure("`camera`, 1080p: cycles", result.cycles)
    yield Figure("`camera`, 1080p: largest difference from OpenCV", difference, 1)
    yield from area("`camera`", example("dsp/camera"))
