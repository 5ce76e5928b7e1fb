"""Each block's Verilog, against SciPy or NumPy and the error that the block states."""

import functools

import numpy as np
import pytest
from packet_bench import WORD, built, check, words
from scipy import signal

from tilewright import flow
from tilewright.errors import CompileError, InputError
from tilewright.hls import Complex, Float32, Register, Signed, Unsigned, kernel, register
from tilewright.hls.library.dsp import channeliser, cic, fft, fir, magnitude, mixer, nco, power, sos

full = pytest.mark.full
PAIR = Complex[Signed(12, 11)]


def run(accelerator, x, settings=None):
    """The real values of the Verilog's output."""
    result = check(accelerator, x, {}, settings)
    assert {clip.overflow for clip in result.clips} <= {"saturate"}
    type = accelerator.design.outputs[0].type
    return (result.outputs["y"] @ [1, 1j] if type.complex else result.outputs["y"]) / 2**type.frac


@pytest.mark.parametrize(
    ("up", "down", "lanes", "channels"),
    [
        (1, 5, 1, 1),
        (4, 1, 1, 2),
        *(pytest.param(*c, marks=full) for c in [(1, 4, 2, 1), (3, 1, 2, 1), (1, 8, 2, 4)]),
    ],
)
def test_cic_is_exact(up, down, lanes, channels):
    x = np.concatenate([words(40, channels, 2), np.full((40, channels, 2), -2048)])
    taps = functools.reduce(np.convolve, [np.ones(2 * up * down)] * 3)
    expected = signal.upfirdn(taps, x, up, down, axis=0)[: 80 * up // down]
    block = built(lambda x: cic(x, up=up, down=down, comb_delay=2), PAIR, lanes=lanes, channels=channels)
    check(block, x.reshape(-1, 2), expected.reshape(-1, 2))


@pytest.mark.parametrize("way", ["up", "down"])
@pytest.mark.parametrize("rate", [1, 3, 8])
def test_cic_takes_its_factor_from_a_register(way, rate):
    x, factors = np.concatenate([words(24, 2), np.full((24, 2), -2048)]), {"up": 1, "down": 1, way: rate}
    expected = signal.upfirdn(functools.reduce(np.convolve, [np.ones(rate)] * 3), x, axis=0, **factors)
    block = built(lambda x: cic(x, **{way: Register("rate", 1, 8, 4)}), PAIR)
    check(block, x, expected[: 48 * factors["up"] // factors["down"]], {"rate": rate})


@pytest.mark.parametrize("block", [lambda x: cic(x, down=2, stages=2), lambda x: fir(x, [1, 2, 1], down=2)])
def test_a_decimator_refuses_packets_that_would_break_its_phase(block):
    assert flow.model(built(block), {"x": np.full((2, 8), 100)}).outputs["y"][1].tolist() == [400] * 4
    with pytest.raises(InputError, match="2"):
        flow.model(built(block), {"x": np.full((2, 7), 100)})


def test_a_cic_by_a_power_of_two_has_a_gain_of_one():
    block = built(lambda x: cic(x, down=8, into=Unsigned(8)), Unsigned(8))
    assert flow.model(block, {"x": np.full(64, 255)}).outputs["y"][-1] == 255


@pytest.mark.full
@pytest.mark.parametrize(("up", "down", "lanes"), [(2, 3, 1), (1, 2, 2)])
def test_fir_keeps_channels_apart(up, down, lanes):
    x, taps = words(24, 3), [3, -1, 0, 7, 2]
    block = built(lambda x: fir(x, taps, up=up, down=down), channels=3, lanes=lanes)
    check(block, x.ravel(), signal.upfirdn(taps, x, up, down, axis=0)[: 24 * up // down].ravel())


@pytest.mark.full
def test_a_decimator_takes_any_length():
    x = words(23)
    check(built(lambda x: fir(x, [1, 2, 3, 4, 5], down=4)), x, np.convolve(x, [1, 2, 3, 4, 5])[:23:4])


def test_fir_on_floats():
    x = np.arange(6, dtype=np.float32)
    y = flow.model(built(lambda x: fir(x, [0.5, 0.25], up=3), Float32), {"x": x}).outputs["y"]
    assert y.tolist() == signal.upfirdn([0.5, 0.25, 0], x, 3).tolist()


@pytest.mark.full
@pytest.mark.parametrize("lanes", [1, 3])
def test_nco_is_within_its_tables_step(lanes):
    block = built(lambda x: nco(x, register("step", Signed(20, 20))), lanes=lanes)
    y = run(block, words(300), {"step": -77777})
    error = np.abs(y - np.exp(-2j * np.pi * 77777 / 2**20 * np.arange(300)))
    assert error.max() < 2 * np.pi / 2**12 + 2 / 2**15


@pytest.mark.parametrize("lanes", [1, 2])
def test_a_stream_of_steps_modulates_the_frequency(lanes):
    steps = words(200)
    y = flow.model(built(lambda x: nco(x, x), Signed(12, 12), lanes=lanes), {"x": steps}).outputs["y"] @ [
        1,
        1j,
    ]
    assert np.abs(y - 32767 * np.exp(2j * np.pi * (steps.cumsum() - steps) / 4096)).max() < 0.71


def test_the_ncos_spurs_are_6_db_down_for_each_bit_of_its_table():
    y = flow.model(built(lambda x: nco(x, 1001 / 8192)), {"x": words(8192)}).outputs["y"] @ [1, 1j]
    *_, spur, carrier = np.sort(np.abs(np.fft.fft(y)))
    assert 20 * np.log10(carrier / spur) > 6 * 12 - 4


def test_mixer():
    x = np.concatenate([words(100, 2), np.full((20, 2), -2048)])
    y = run(built(lambda x: mixer(x, -0.123, table_bits=14), PAIR), x)
    expected = x @ [1, 1j] / 2048 * np.exp(-2j * np.pi * 0.123 * np.arange(120))
    assert np.abs(y - expected).max() < 2**0.5 * (2 * np.pi / 2**14 + 2 / 2**15 + 0.5 / 2048)


FILTERS = {
    "butter": signal.butter(8, 0.05, output="sos"),
    "ellip": signal.ellip(3, 0.5, 60, [0.2, 0.22], "bandpass", output="sos"),
    "high": signal.cheby1(3, 1, 0.002, "high", output="sos") * 3,
}


@pytest.mark.parametrize("name", FILTERS)
def test_sos_is_within_two_steps_even_on_the_input_that_peaks_highest(name):
    sections = FILTERS[name] / FILTERS[name][:, 3:4]
    worst = np.sign(signal.sosfilt(sections, np.eye(1, 3000)[0]))[::-1]
    x = np.concatenate([(32767 * worst).astype(int), words(1000, bits=16)])
    modelled = flow.model(built(lambda x: sos(x, FILTERS[name]), Signed(16, 15)), {"x": x})
    assert np.abs(modelled.outputs["y"] - signal.sosfilt(sections, x)).max() < 2
    assert modelled.clips == ()


@pytest.mark.full
def test_sos_in_hardware():
    x, sections = words(30, 4, 2), signal.butter(3, 0.3, output="sos")
    y = run(built(lambda x: sos(x, sections), PAIR, channels=4), x.reshape(-1, 2))
    assert np.abs(2048 * y - signal.sosfilt(sections, x @ [1, 1j], axis=0).ravel()).max() < 2 * 2**0.5


@pytest.mark.full
def test_power_and_magnitude():
    x = np.concatenate([words(60, 2), [[-2048, -2048], [0, 0], [3, -4]]])
    squares = (x**2).sum(1)
    block = built(lambda x: {"y": magnitude(x), "p": power(x)}, PAIR)
    check(block, x, {"y": np.floor(np.sqrt(squares)), "p": squares})


@pytest.mark.full
@pytest.mark.parametrize(("channels", "lanes"), [(8, 1), (16, 2), (2, 1)])
def test_a_channeliser_is_a_mixer_a_filter_and_a_decimator_for_each_channel(channels, lanes):
    taps, x = signal.firwin(3 * channels - 1, 1 / channels), words(10 * channels, 2)
    block = built(lambda x: channeliser(x, channels, taps), PAIR, lanes=lanes)
    moved = x @ [1, 1j] / 2048 * np.exp(-2j * np.pi * np.outer(range(channels), range(len(x))) / channels)
    expected = signal.lfilter(taps, 1, moved)[:, channels - 1 :: channels].T.ravel()
    assert np.abs(run(block, x) - expected).max() < 2 / 2 ** block.design.outputs[0].type.frac


@pytest.mark.parametrize("type", [Signed(9, 4), Unsigned(8)], ids=str)
def test_fft_takes_real_samples_and_keeps_their_binary_point(type):
    x = words(2, 16, bits=8) + 128
    y = flow.model(built(lambda x: fft(x, 16), type), {"x": x.ravel()}).outputs["y"] @ [1, 1j]
    assert np.abs(y - np.fft.fft(x).ravel()).max() < 1.5


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda x: cic(x), "either interpolates or decimates"),
        (lambda x: fft(x, 12), "Give a power of two, such as 8"),
        (lambda x: fft(x, 8, order="reversed"), "Use one of natural, bit_reversed"),
        (lambda x: fir(x, [[1, 2]]), r"these have the shape \(1, 2\)"),
        (lambda x: kernel(lambda x: fir(x, [1]))(x), "Call it in a @design function"),
        (lambda x: nco(x, 1e6), "Give the frequency over the sample rate"),
        (lambda x: sos(x, [1, 0, 0, 1, -1, 0]), "a pole at radius 1"),
        (lambda x: sos(x, signal.butter(2, 0.1)), "rows of six real numbers"),
        (lambda x: channeliser(x, 4, []), "needs a row of 1 to 256 real taps"),
    ],
)
def test_mistakes(make, text):
    with pytest.raises(CompileError, match=text) as error:
        built(make, WORD)
    assert str(error.value).startswith("test_dsp.py:")
