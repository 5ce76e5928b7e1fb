"""A file that no port describes gives its own shape and dtype."""

import json

import numpy as np
import pytest
import scipy.io
import soundfile
from PIL import Image

from tilewright.errors import InputError
from tilewright.formats.natural import read_natural


def same(actual, wanted, dtype):
    return actual.dtype == dtype and np.array_equal(actual, np.array(wanted, dtype))


@pytest.mark.parametrize(
    ("name", "text", "wanted", "dtype"),
    [
        ("x.csv", "5,2\n3,4", [[5, 2], [3, 4]], "i8"),
        ("x.csv", "volts\n1\n2.5\ninf", [1, 2.5, np.inf], "f8"),
        ("x.txt:dtype=float32", "0.1 2 3", [0.1, 2, 3], "f4"),
        ("x.csv:columns=1:dtype=uint8", "5,2\n3,4", [2, 4], "u1"),
        ("x.csv:dtype=complex64", "1+2i\n3-4i", [1 + 2j, 3 - 4j], "c8"),
        ("x.csv:dtype=complex128", "1+2i,5i\n3-4i,1+1i", [[1 + 2j, 5j], [3 - 4j, 1 + 1j]], "c16"),
        ("x.csv", "0x10\n0x20", [16, 32], "i8"),
        ("x.hex:dtype=int8", "ff\n01", [-1, 1], "i1"),
        ("x.hex:dtype=float32", "3f800000\nc0000000", [1, -2], "f4"),
    ],
)
def test_text(tmp_path, name, text, wanted, dtype):
    (tmp_path / name.partition(":")[0]).write_text(text)
    assert same(read_natural([tmp_path / name], "x"), wanted, dtype)


@pytest.mark.parametrize(
    ("dtype", "text", "message"),
    [
        ("int8", "1\n300", "holds 300, which int8 cannot hold"),
        ("int32", "1\n0.5", "holds 0.5"),
        ("bool", "1\n2", "holds 2"),
        ("float16", "1\n1e9", "float16 cannot hold"),
        ("int64", f"1\n{1 << 70}", "int64 cannot hold"),
        ("complex64", "1\n2", "two for each"),
        ("single", "1", "dtype must be one of"),
    ],
)
def test_a_dtype_that_would_change_the_data_is_refused(tmp_path, dtype, text, message):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_natural([tmp_path / f"x.csv:dtype={dtype}"], "x")


@pytest.mark.parametrize(
    ("shape", "dtype"), [((2, 3), "u1"), ((2, 3), "u2"), ((2, 5, 3), "u1"), ((2, 5, 4), "u1")]
)
def test_a_picture_keeps_its_channels_and_its_depth(tmp_path, shape, dtype):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)
    for name in ("1.png", "2.png"):
        Image.fromarray(pixels).save(tmp_path / name)
    assert same(read_natural([tmp_path / "1.png"], "x"), pixels, dtype)
    assert same(read_natural([tmp_path / "*.png"], "x"), [pixels, pixels], dtype)


def test_recordings_and_matlab(tmp_path):
    waves = np.array([0.5 + 0.25j, -0.5j], "c8")
    waves.tofile(tmp_path / "x.cf32")
    scipy.io.savemat(tmp_path / "x.mat", {"x": waves, "other": 1})
    for name, kind, data in [("x", "cf32_le", waves), ("real", "rf32_le", waves.real)]:
        data.tofile(tmp_path / f"{name}.sigmf-data")
        facts = {
            "global": {"core:datatype": kind, "core:version": "1.0.0"},
            "captures": [],
            "annotations": [],
        }
        (tmp_path / f"{name}.sigmf-meta").write_text(json.dumps(facts))
    for name in ("x.cf32", "x.mat", "x.sigmf-meta"):
        assert same(read_natural([tmp_path / name], "x"), waves, "c8")
    soundfile.write(tmp_path / "x.wav", waves.real, 8000)
    for name in ("x.wav", "real.sigmf-meta"):
        assert same(read_natural([tmp_path / name], "x"), waves.real, "f4")
    np.arange(4, dtype="<i2").tofile(tmp_path / "x.cs16")
    assert same(read_natural([tmp_path / "x.cs16"], "x"), [[0, 1], [2, 3]], "i2")
    with pytest.raises(InputError, match="Make them equal"):
        read_natural([tmp_path / "x.cs16", tmp_path / "x.cf32"], "x")
