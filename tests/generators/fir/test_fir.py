import numpy as np
import pytest
from kernel_bench import full_range
from scipy import signal

from tilewright import flow
from tilewright.errors import InputError
from tilewright.generators.fir.parameters import Parameters
from tilewright.generators.fir.taps import tap_words
from tilewright.hls import Complex, Signed

SYMMETRIC = np.rint(signal.firwin(63, 0.2) * 2**15).astype(int).tolist()
UNEVEN = [5, -32768, 0, 77, 1234, -9, 3]
full = pytest.mark.full


def check(parameters, x, settings=None, **options):
    result = flow.sim(flow.build("fir", parameters), {"x": x}, settings, simulator="icarus", **options)
    assert (result.passed, result.problems, result.checked_against) == (True, [], "reference")
    return result


def test_a_symmetric_decimator_equals_scipy_at_an_input_a_clock_on_8_multipliers():
    parameters, x = {"taps": SYMMETRIC, "down": 4, "multipliers": "dsp"}, full_range(Signed(16), 400, 1)
    result = check(parameters, x)
    assert result.outputs["y"].tolist() == signal.upfirdn(SYMMETRIC, x, 1, 4)[:100].tolist()
    assert result.cycles < 400 + 30
    assert flow.build("fir", parameters).design.estimate()["dsps"] <= 8


@pytest.mark.full
@pytest.mark.parametrize(
    ("up", "down", "lanes"),
    [
        (3, 2, 1),
        (2, 4, 4),
        (1, 1, 3),
        (9, 1, 1),
        (2, 1, 4),
        (1, 3, 2),
        (3, 2, 2),
        (2, 3, 6),
        (5, 4, 8),
        (1, 8, 2),
    ],
)
def test_any_rate_equals_scipy(up, down, lanes):
    x = full_range(Signed(16), 96, 2)
    y = check({"taps": UNEVEN, "up": up, "down": down, "lanes": lanes}, x, stall=0.3).outputs["y"]
    expected = signal.upfirdn(UNEVEN, np.append(x, 0), up, down)[: 96 * up // down]
    assert y.tolist() == expected.tolist()


@pytest.mark.full
@pytest.mark.parametrize("loadable", [False, True])
def test_complex_taps_on_complex_samples(loadable):
    taps, x = np.array([[3, -4], [0, 700], [-32768, 9]]), full_range(Complex[Signed(16)], 40, 3)
    parameters = {
        "taps": taps.tolist(),
        "complex": True,
        "complex_taps": True,
        "loadable": loadable,
        "down": 2,
    }
    y = check(parameters, x).outputs["y"]
    assert (y @ [1, 1j]).tolist() == signal.upfirdn(taps @ [1, 1j], x @ [1, 1j], 1, 2)[:20].tolist()


@pytest.mark.full
def test_loaded_taps_are_rounded_and_saturated():
    parameters = {"taps": [0, 0], "loadable": True, "shift": 4, "out_bits": 8, "ii": 2}
    result = check(parameters, np.array([1, 3, 9000, -9000]), {"taps_0": 8, "taps_1": -1})
    assert result.outputs["y"].tolist() == [1, 1, 127, -128]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1\n-2\n3\n", [1, -2, 3]),
        ("1.0e+00, -2.0e+00, 3.0e+00", [1, -2, 3]),
        ("taps\n0.5\n-0.25\n1\n", [16384, -8192, 32768]),
        ("radix=16;\ncoefdata=0001,FFFE,\n0003;", [1, -2, 3]),
    ],
)
def test_a_file_holds_words_or_real_values(tmp_path, text, words):
    (path := tmp_path / ("taps.coe" if "radix" in text else "taps.txt")).write_text(text)
    assert tap_words(Parameters(taps=path)).tolist() == words


def test_a_spreadsheets_error_in_place_of_the_first_tap_is_no_header(tmp_path):
    (tmp_path / "taps.csv").write_text("tap\n#REF!\n2\n")
    with pytest.raises(InputError, match="line 2: '#REF!' is not a number"):
        tap_words(Parameters(taps=tmp_path / "taps.csv"))


def test_taps_from_numpy(tmp_path):
    np.save(tmp_path / "taps.npy", np.array([0.5j, -0.25]))
    words = tap_words(Parameters(taps=tmp_path / "taps.npy", complex_taps=True))
    assert words.tolist() == [[0, 16384], [-8192, 0]]


@pytest.mark.parametrize(
    ("parameters", "text"),
    [
        ({"taps": [[1, 2], [3, 4]]}, "If they are real and imaginary parts, give -p complex_taps=true"),
        ({"taps": [1, 2], "complex_taps": True}, "give two columns"),
        ({"taps": []}, "has 0 taps"),
        ({"taps": [1e-7, 2e-7]}, "raise tap_bits"),
        ({"taps": [40000], "loadable": True}, "the tap 40000, which does not fit 16 bits"),
    ],
)
def test_bad_taps_are_refused(parameters, text):
    with pytest.raises(InputError, match=text):
        flow.build("fir", parameters)
