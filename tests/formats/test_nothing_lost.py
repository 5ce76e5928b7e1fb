"""Every row, column, channel, capture and byte of a file is read, chosen, or named to the user."""

import json
import tarfile

import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from tilewright import flow
from tilewright.cli.commands import app
from tilewright.errors import InputError
from tilewright.formats import Layout, read_array, write_array

IQ, REAL, MATRIX = Layout((2,), complex=True), Layout(), Layout(rank=2)
WORDS = np.arange(1, 17, dtype="<i2")
DEEP = np.random.default_rng(0).integers(0, 1 << 16, (3, 5, 4), np.uint16)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, text, layout):
    with open(name.partition(":")[0], "w") as file:
        file.write(text)
    return read_array([name], layout).tolist()


def video(channels, bits):
    return Layout((channels,) * (channels > 1), video=True, bits=bits, signed=False)


def record(data, captures=({},), name="x", **info):
    def core(fields):
        return {f"core:{key}": value for key, value in fields.items()}

    meta = {"global": core({"datatype": "ci16_le", "version": "1.0.0"} | info), "annotations": []}
    with open(f"{name}.sigmf-meta", "w") as file, open(f"{name}.sigmf-data", "wb") as samples:
        json.dump(meta | {"captures": [core({"sample_start": 0} | each) for each in captures]}, file)
        samples.write(bytes(data))


@pytest.mark.parametrize(
    ("text", "layout", "expected", "warning"),
    [
        ("ff\n13\n8\n", REAL, [13, 8], "line 1: 'ff' was taken for a title"),
        ("l2\n13\n8\n", REAL, [13, 8], "line 1: 'l2' was taken for a title"),
        ("taps = 5\n13\n8\n", REAL, [13, 8], "line 1: 'taps = 5' was taken"),
        ("13\n\n8\n", REAL, [13, 8], "line 2: an empty row"),
        ("1,2\n,\n3,4\n", IQ, [[1, 2], [3, 4]], "line 2: an empty row"),
        ("5,2,\n3,4,\n", MATRIX, [[5, 2], [3, 4]], "the last column is empty"),
        (",5,2\n,3,4\n", MATRIX, [[5, 2], [3, 4]], "the first column is empty"),
        ("0,1\n3,4\n", MATRIX, [[0, 1], [3, 4]], "this row counts the columns"),
        ("1,9\n2,9\n3,9\n4,9\n", IQ, [[n, 9] for n in (1, 2, 3, 4)], "first column counts the rows"),
        ("0010\n0020\n", REAL, [10, 20], "read as decimal"),
        ("1 2 3 4\n5 6 7 8\n", IQ, [[1, 2], [3, 4], [5, 6], [7, 8]], "2 consecutive.*x.txt:columns=0,1"),
        ("5 6\n7 8\n", REAL, [5, 6, 7, 8], "2 consecutive"),
        ("5\n6\n", IQ, [[5, 6]], "real and imaginary parts in turn"),
        ("time,volts\n5,6\n", IQ, [[5, 6]], "'time' and 'volts' were read as a real and an imaginary"),
    ],
)
def test_text_says_how_it_was_read(text, layout, expected, warning):
    with pytest.warns(UserWarning, match=warning):
        assert read("x.txt", text, layout) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.txt:columns=2,3", "9 9 1 -2\n9 9 -3 4\n"),
        ("x.txt:columns=all", "1 -2 -3 4\n"),
        ("x.csv:columns=i2,Q2", "t,Q2,I2\n12:00,-2,1\n12:01,4,-3\n"),
        ("x.csv:columns=1,2", ",re,im\n0,1,-2\n1,-3,4\n"),
        ("x.csv", "ch_q,ch_i\n-2,1\n4,-3\n"),
        ("x.txt:packed=32", f"{1 - (2 << 16)} {(4 << 16) + 65533}\n"),
        ("x.hex:packed=32", "fffe0001\n0004fffd\n"),
    ],
)
def test_a_choice_settles_it(name, text):
    assert read(name, text, IQ) == [[1, -2], [-3, 4]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.txt", "0 5 2\n1 3 4\n", "two columns each.*x.txt:columns=0,1"),
        ("x.txt", "-131071 327677\n", "line 1: -131071 does not fit.*x.txt:packed=32"),
        ("x.txt:columns=2", "1 2\n", "numbers from 0 to 1"),
        ("x.txt:channel=0", "1 2\n", "no choice 'channel'. It has: columns"),
        ("x.csv", "a,left,right\n,1,2\n", "column 'a' has no value"),
        ("x.csv", "CMD,D,D\nDATA,1,2,3\n", "line 2: a value is missing, or lies under no heading"),
        ("x.csv", "CMD,D,D\nDATA,,2\nDATA,3,\n", "line 2: a value is missing"),
        ("x.csv", "CMD;D;D\nDATA;1.200;2\n", "'1.200' is ambiguous"),
        ("x.csv", "CMD,D,D2\nDATA,1,2\nDATA,3,4\n", "has a column D2"),
    ],
)
def test_text_that_would_be_mixed_is_refused(name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text, IQ)


def test_the_channels_of_a_recording():
    record(WORDS[:8], num_channels=2)
    with pytest.raises(InputError, match=r"has 2 channels.*x\.sigmf-meta:channel=0"):
        read_array(["x.sigmf-meta"], IQ)
    assert read_array(["x.sigmf-meta:channel=1"], IQ).tolist() == [[3, 4], [7, 8]]
    both = flow.read_inputs(flow.build("farrow", {"channels": 2}), {"x": "x.sigmf-*"})
    assert both["x"].tolist() == [[1, 2], [3, 4], [5, 6], [7, 8]]


@pytest.mark.parametrize("offset", [0, 100])
def test_headers_and_trailers_are_not_samples(offset):
    captures = [{"sample_start": offset, "header_bytes": 4}, {"sample_start": offset + 1, "header_bytes": 6}]
    record(
        b"HEAD" + bytes(WORDS[:2]) + b"HEADER" + bytes(WORDS[2:6]) + b"END",
        captures,
        trailing_bytes=3,
        offset=offset,
    )
    with pytest.warns(UserWarning, match="2 captures, which were joined"):
        assert read_array(["x.sigmf-meta"], IQ).tolist() == [[1, 2], [3, 4], [5, 6]]
    assert read_array(["x.sigmf-meta:capture=1"], IQ).tolist() == [[3, 4], [5, 6]]


def test_wide_samples_keep_every_bit_and_a_part_of_one_is_refused():
    record(np.array([0.1, 1 - 2**-40]), datatype="cf64_le")
    assert read_array(["x.sigmf-meta"], IQ).tolist() == [[0.1, 1 - 2**-40]]
    record(WORDS[:3])
    with pytest.raises(InputError, match="not a whole number of 4-byte samples"):
        read_array(["x.sigmf-meta"], IQ)


def test_an_archive_of_several_recordings():
    with tarfile.open("all.sigmf", "w") as archive:
        for name, data in (("a", WORDS[:2]), ("b", WORDS[2:4])):
            record(data, name=name)
            for suffix in ("data", "meta"):
                archive.add(f"{name}.sigmf-{suffix}")
    with pytest.raises(InputError, match="holds the recordings a, b"):
        read_array(["all.sigmf"], IQ)
    assert read_array(["all.sigmf:recording=b"], IQ).tolist() == [[3, 4]]


@pytest.mark.parametrize("channels", [3, 4])
def test_sixteen_bit_colour_keeps_its_low_bytes(channels):
    pixels, order = DEEP[..., :channels], [2, 1, 0, 3][:channels]
    cv2.imwrite("x.png", pixels[..., order])
    assert np.array_equal(read_array(["x.png"], video(channels, 16)), pixels)
    assert np.array_equal(read_array(["x.png:channel=g"], video(1, 16)), pixels[..., 1])
    with pytest.warns(UserWarning, match="low bytes were left out"):
        assert np.array_equal(read_array(["x.png"], video(channels, 8)), pixels >> 8)
    write_array("y.png", pixels, video(channels, 16))
    assert np.array_equal(cv2.imread("y.png", cv2.IMREAD_UNCHANGED)[..., order], pixels)


def test_what_a_picture_loses_is_told():
    picture = Image.fromarray(DEEP.astype(np.uint8))
    picture.save("x.png")
    with pytest.warns(UserWarning, match="no alpha"):
        read_array(["x.png"], video(3, 8))
    with pytest.warns(UserWarning, match="no alpha"):
        write_array("y.jpg", np.asarray(picture), video(4, 8))
    picture.convert("RGB").save("x.png")
    with pytest.warns(UserWarning, match="mixed to grey"):
        assert np.array_equal(read_array(["x.png"], video(1, 8)), np.asarray(picture.convert("L")))
    picture.save("x.png", save_all=True, default_image=True, append_images=[picture.rotate(180), picture])
    with pytest.warns(UserWarning, match="no part of its animation"):
        assert len(read_array(["x.png"], video(4, 8))) == 2


def test_joined_packets_and_columns_of_an_array_are_told():
    np.save("x.npy", signals := np.arange(12).reshape(3, 2, 2))
    with pytest.warns(UserWarning, match="the 3 of them were joined"):
        write_array("y.cs16", signals, IQ)
    assert any("3 packets of 2 tokens" in text for text in flow.model("farrow", {"x": signals}).warnings)
    assert np.array_equal(read_array(["x.npy:columns=1"], IQ), signals[:, 1])


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        (["model", "dft", "-p", "n=4", "--in", "x=x.csv"], "read as 2 consecutive samples"),
        (["generate", "farrow", "-p", "taps=x.csv", "-o", "out"], "'run 7' was taken for a title"),
    ],
)
def test_warnings_reach_the_text_and_the_json_once(arguments, warning):
    with open("x.csv", "w") as file:
        file.write("run 7\nI1,Q1,I2,Q2\n1,2,3,4\n5,6,7,8\n")
    assert CliRunner().invoke(app, arguments).stdout.count(warning) == 1
    warnings = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)["warnings"]
    assert sum(warning in text for text in warnings) == 1
