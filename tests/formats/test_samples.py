"""Sound, radio and sensor files, made and checked by other libraries than those that read them."""

import wave

import cv2
import numpy as np
import pytest
from scipy.io import wavfile

from tilewright.errors import InputError, InputWarning
from tilewright.formats import Layout, read_array, read_table, write_array

REAL, IQ = Layout(), Layout((2,), complex=True)
Q15, BYTES = Layout((2,), complex=True, frac=15), Layout((2,), complex=True, bits=8, frac=7)
STEREO = np.int16([[1, -2], [32767, -32768], [0, 5]])


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "stored", "layout", "expected"),
    [
        ("x.cu8", np.uint8([0, 255, 128, 192]), Q15, [[-1, 127 / 128], [0, 0.5]]),
        ("x.CU8", np.uint8([0, 255]), IQ, [[-128, 127]]),
        ("x.cu8:scale=256", np.uint8([0, 255]), IQ, [[-256, 254]]),
        ("x.cs8", np.int8([-128, 127]), BYTES, [[-128, 127]]),
        ("x.cf32", np.complex64([0.5 - 0.25j]), Q15, [[0.5, -0.25]]),
        ("x.cf32:scale=100", np.complex64([0.5 - 0.25j]), IQ, [[50, -25]]),
    ],
)
def test_raw_recordings(name, stored, layout, expected):
    stored.tofile(name.partition(":")[0])
    assert read_array([name], layout).tolist() == expected


def test_raw_recordings_are_written_as_they_are_read():
    for name in ("y.cu8", "y.cs8", "y.cf32"):
        write_array(name, np.int8([[-128, 64]]), BYTES)
    assert np.fromfile("y.cu8", np.uint8).tolist() == [0, 192]
    assert np.fromfile("y.cs8", np.int8).tolist() == [-128, 64]
    assert np.fromfile("y.cf32", np.complex64).tolist() == [-1 + 0.5j]


@pytest.mark.parametrize(
    ("name", "stored", "layout", "expected"),
    [
        ("x.wav", STEREO[:, 0], REAL, STEREO[:, 0]),
        ("x.wav", STEREO, IQ, STEREO),
        ("x.wav", STEREO, Layout(channels=2), STEREO.ravel()),
        ("x.wav:channel=right", STEREO, REAL, STEREO[:, 1]),
        ("x.wav", STEREO[:, 0], Layout(bits=24, frac=23), STEREO[:, 0] / 32768),
        ("x.wav", STEREO[:, 0].astype(np.int32) << 16, REAL, STEREO[:, 0]),
        ("x.wav", np.uint8([0, 128, 255]), REAL, np.array([-128, 0, 127])),
        ("x.wav", np.float32([0.5, -1]), Layout(frac=15), np.array([0.5, -1])),
    ],
)
def test_wav(name, stored, layout, expected):
    wavfile.write("x.wav", 8000, stored)
    assert read_array([name], layout).tolist() == expected.tolist()


def test_a_wav_has_the_rate_that_is_asked_for_and_the_bits_that_are_needed():
    write_array("y.wav:rate=8000", STEREO, IQ)
    assert (found := wavfile.read("y.wav"))[0] == 8000 and found[1].tolist() == STEREO.tolist()
    with pytest.warns(InputWarning, match="48,000 samples a second"):
        write_array("y.wav", np.array([-(2**19), 1]), Layout(bits=20))
    with wave.open("y.wav") as file:
        assert file.readframes(2) == bytes.fromhex("0000f8 010000")


def test_what_is_lost_of_a_wav_is_noted(tmp_path):
    wavfile.write("x.wav", 8000, np.int32([65537, 0, 0]))
    (tmp_path / "x.wav").write_bytes((tmp_path / "x.wav").read_bytes()[:-4])
    with pytest.warns(InputWarning) as notes:
        assert read_array(["x.wav"], REAL).tolist() == [1, 0]
    assert ["shorter than its header" in str(notes[0].message), "low bits" in str(notes[1].message)] == [
        True,
        True,
    ]


@pytest.mark.parametrize("bits", [8, 5, 12, 16])
def test_a_pgm_keeps_its_own_levels(bits):
    layout, levels = Layout(video=True, bits=bits, signed=False), np.arange(2**bits).reshape(4, -1)
    write_array("y.pgm", levels, layout)
    assert read_array(["y.pgm"], layout).tolist() == levels.tolist()
    assert bits < 8 or cv2.imread("y.pgm", cv2.IMREAD_UNCHANGED).tolist() == levels.tolist()


def test_a_plain_pgm_with_a_comment(tmp_path):
    (tmp_path / "x.pgm").write_text("P2\n# a sensor\n2 1\n1023\n7 1023\n")
    assert read_array(["x.pgm"], Layout(video=True, bits=10, signed=False)).tolist() == [[7, 1023]]
    with pytest.warns(InputWarning, match="low bits were left out"):
        assert read_array(["x.pgm"], Layout(video=True, bits=8, signed=False)).tolist() == [[1, 255]]


@pytest.mark.parametrize(
    ("name", "layout", "text"),
    [
        ("stereo.wav", REAL, "has 2 channels. Choose, counted from 0, as in stereo.wav:channel=0"),
        ("stereo.wav:channel=0", IQ, "needs two channels"),
        ("junk.wav", REAL, "is not a readable WAV file"),
        ("junk.cf32", IQ, "not a whole number of 8-byte samples"),
        ("junk.cu8:scale=loud", IQ, "scale must be a number"),
        ("junk.pgm", Layout(video=True, bits=8, signed=False), "is not a PGM picture"),
    ],
)
def test_bad_files(tmp_path, name, layout, text):
    (tmp_path / name.partition(":")[0]).write_text("junk")
    wavfile.write("stereo.wav", 8000, STEREO)
    with pytest.raises(InputError, match=text):
        read_array([name], layout)


def test_an_empty_first_cell_under_a_header_is_noted(tmp_path):
    (path := tmp_path / "taps.csv").write_text("tap\n\n1\n2\n")
    with pytest.warns(InputWarning, match="line 2: an empty row"):
        assert read_table(path).ravel().tolist() == [1, 2]
