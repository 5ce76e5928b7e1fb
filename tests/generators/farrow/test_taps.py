import numpy as np
import pytest

from benchmarks.farrow_taps import worst_error
from tilewright import flow
from tilewright.errors import InputError
from tilewright.generators.farrow import design_taps
from tilewright.generators.farrow.parameters import Parameters
from tilewright.generators.farrow.taps import DEFAULT_TAPS


@pytest.mark.parametrize(
    ("edge", "decibels"), [(0.1, -54.1), (0.2, -52.6), (0.3, -51.4), (0.35, -39.9), (0.4, -25.7)]
)
def test_error_of_the_default_taps(edge, decibels):
    assert worst_error({}, edge) == pytest.approx(decibels, abs=0.5)


@pytest.mark.parametrize(
    ("length", "order", "bandwidth", "decibels"), [(8, 3, 0.3, -50), (16, 4, 0.4, -50), (7, 3, 0.2, -55)]
)
def test_designed_taps_delay_by_the_right_amount(length, order, bandwidth, decibels):
    taps = design_taps(length, order, bandwidth)
    np.testing.assert_array_equal(taps[:, ::-1], taps * (-1) ** np.arange(order + 1)[:, None])
    assert worst_error({"length": length, "order": order, "bandwidth": bandwidth}, bandwidth) < decibels


def test_designed_taps_always_fit_their_words():
    assert np.abs(design_taps(64, 7, 0.49)).max() < 2**15
    with pytest.raises(InputError, match=r"bandwidth between 0 and 0\.5, not 8, 3 and 0\.5"):
        design_taps(8, 3, 0.5)


@pytest.mark.parametrize(("scale", "form"), [(1, "%d"), (2**-14, "%.8f")])
def test_a_file_holds_words_or_real_values(tmp_path, scale, form):
    np.savetxt(tmp_path / "taps.csv", DEFAULT_TAPS * scale, form, ",")
    np.testing.assert_array_equal(Parameters(taps=tmp_path / "taps.csv").table(), DEFAULT_TAPS)


@pytest.mark.parametrize(
    ("parameters", "text"),
    [
        ({"taps": [[1, 32768]]}, "tap 1 of row 0 is 32768. Give words from -32768 to 32767"),
        ({"taps": [[0.5], [2.0]]}, "tap 0 of row 1 is 2.0."),
        ({"taps": [[1]] * 9}, "a row for each power of the delay, up to 8"),
        ({"taps": [[1], [1, 2]]}, "the rows of taps must all have the same length"),
        ({"taps": [[1]], "order": 2}, "taps gives the table and order designs one"),
    ],
)
def test_bad_taps_are_refused(parameters, text):
    with pytest.raises(InputError) as error:
        flow.build("farrow", parameters)
    assert text in str(error.value)
