"""The FIR, and the examples of the signal-processing library."""

import runpy
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import signal

from benchmarks.examples import example
from benchmarks.figure import (
    Case,
    Figure,
    area,
    case,
    simulated,
)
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


def _fir(built: flow.Accelerator, *, row: str) -> Iterator[Figure]:
    x = np.random.default_rng(0).integers(-(2**15), 2**15, 8192)
    short, long = (simulated(built, {"x": x[:n]}) for n in (4096, 8192))
    wrong = np.count_nonzero(long.outputs["y"] != signal.upfirdn(TAPS, x, down=4)[:2048])
    yield Figure(row, wrong, "outputs unlike `upfirdn`'s", 0, in_manual=False)
    yield Figure(row, 4096 / (long.cycles - short.cycles), "input a cycle", least=1)
    yield from area(built, row=row, dsps=8)


def _analyser(_: flow.Accelerator) -> Iterator[Figure]:
    yield Figure("`spectrum_analyser`", spectrum_error(), "dB of error at worst, against the peak")


def _converter(_: flow.Accelerator) -> Iterator[Figure]:
    gain, clean = recovered_tone()
    yield Figure("`down_converter`", gain, "dB of gain")
    yield Figure("`down_converter`", clean, "dB from the tone to all else")


def _receiver(_: flow.Accelerator) -> Iterator[Figure]:
    for ppm in (100, -100):
        wrong, quality = symbol_errors(ppm, 25_000)
        yield Figure(row := f"`qpsk_receiver`, at 20 dB and {ppm:+} ppm", wrong, "wrong symbols", 0)
        yield Figure(row, quality, "dB from the symbols to their error")


def _decoder(built: flow.Accelerator) -> Iterator[Figure]:
    before, after = decoded_errors(25_000)
    yield Figure(row := "`coded_receiver`, at 7 dB", before, "wrong bits before its decoder")
    yield Figure(row, after, "after it", before // 100)
    yield from area(built, row=row)


def cases() -> Iterator[Case]:
    for multipliers in ("auto", "dsp"):
        built = flow.build("fir", {"taps": TAPS.tolist(), "down": 4, "multipliers": multipliers})
        yield case(f"fir {multipliers}", _fir, built, row=f"`fir`, `down=4`, `multipliers={multipliers}`")
    yield case("analyser", _analyser, example("dsp/spectrum_analyser"))
    yield case("converter", _converter, example("dsp/down_converter"))
    yield case("receiver", _receiver, example("dsp/qpsk_receiver"))
    yield case("decoder", _decoder, example("dsp/coded_receiver"))
