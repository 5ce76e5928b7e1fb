import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import sigmf
from PIL import Image

from tilewright.errors import InputError, ToolError
from tilewright.formats import Layout, read_array, write_array
from tilewright.formats.files import replacing

# What is told to the user is checked in test_nothing_lost.py.
pytestmark = pytest.mark.filterwarnings("ignore::tilewright.errors.InputWarning")

IQ, REAL, MATRIX = Layout((2,), complex=True), Layout(), Layout(rank=2)
RGBA = Layout((4,), video=True, bits=8, signed=False)
SAMPLES = np.array([[1, -2], [32767, -32768], [5, 6], [7, 8]], np.int16)
PICTURE = np.random.default_rng(0).integers(0, 256, (3, 5, 4), np.uint8)


@pytest.mark.parametrize(
    "name", ["x.npy", "X.NPY", "x.csv", "x.txt", "x.cs16", "x.sigmf-meta", "x.SIGMF-DATA", "x.sigmf"]
)
def test_samples_come_back_as_written(tmp_path, name):
    files = write_array(tmp_path / name, SAMPLES, IQ)
    assert sorted(tmp_path.iterdir()) == sorted(files)
    back = read_array([tmp_path / name], IQ)
    assert back.dtype.kind == "i" and back.tolist() == SAMPLES.tolist()


def test_other_programs_read_what_is_written(tmp_path):
    for name in ("x.cs16", "x.sigmf-meta", "x.csv"):
        write_array(tmp_path / name, SAMPLES, IQ)
    assert (tmp_path / "x.cs16").read_bytes()[:4] == b"\x01\x00\xfe\xff"
    assert np.loadtxt(tmp_path / "x.csv", delimiter=",").tolist() == SAMPLES.tolist()
    recording = sigmf.fromfile(tmp_path / "x.sigmf-meta")
    recording.validate()
    assert recording.read_samples()[1] == 32767 / 32768 - 1j


@pytest.mark.parametrize(
    ("datatype", "data", "expected"),
    [
        ("cf32_le", np.array([0.5, -1], "<f4"), [0.5, -1]),
        ("ci16_be", np.array([3, -4], ">i2"), [3, -4]),
        ("cu8", np.array([192, 0], "u1"), [0.5, -1]),
    ],
)
def test_sigmf_datatypes(tmp_path, datatype, data, expected):
    meta = {"global": {"core:datatype": datatype, "core:version": "1.0.0"}, "captures": [], "annotations": []}
    (tmp_path / "x.sigmf-meta").write_text(json.dumps(meta), encoding="utf-8-sig")
    data.tofile(tmp_path / "x.sigmf-data")
    assert read_array([tmp_path / "x.sigmf-meta"], IQ).tolist() == [expected]
    with pytest.raises(InputError, match="needs samples that are real"):
        read_array([tmp_path / "x.sigmf-meta"], REAL)


def test_fortran_order_and_big_endian_arrays(tmp_path):
    np.save(tmp_path / "x.npy", np.asfortranarray(SAMPLES.astype(">i4")))
    back = read_array([tmp_path / "x.npy"], MATRIX)
    assert back.tolist() == SAMPLES.tolist() and back.dtype.isnative


def test_pickles_and_cut_files_are_refused(tmp_path):
    np.save(tmp_path / "pickle.npy", np.array([{}], object))
    np.save(tmp_path / "cut.npy", SAMPLES)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-3])
    for name in ("pickle.npy", "cut.npy"):
        with pytest.raises(InputError, match=f"{name} is not a whole"):
            read_array([tmp_path / name], MATRIX)


@pytest.mark.parametrize(
    "text",
    [
        "1 -2 32767 -32768\n5 6 7 8\n",
        "T 440 ns\n1 -2 32767 -32768\nT 443200 ps\nTLAST\n5 6 7 8\n",
        "CMD, D, D, TLAST, TKEEP\nDATA, 1, -2, 0, -1\nSTALL, 5\n"
        "DATA, 32767, -32768, 0, -1\nDATA, 5, 6, 0,\nDATA, 7, 8, 1, -1\n",
        "Q,I\n-2,1\n-32768,32767\n6,5\n8,7\n",
        "re;im\n1;-2\n32767;-32768\n5;6\n7;8\n",
    ],
)
def test_plio_and_csv_streams(tmp_path, text):
    (tmp_path / "x.txt").write_text(text)
    assert read_array([tmp_path / "x.txt"], IQ).tolist() == SAMPLES.tolist()


def test_packets_survive_a_text_file(tmp_path):
    write_array(tmp_path / "x.txt", SAMPLES.reshape(2, 2, 2), IQ)
    assert read_array([tmp_path / "x.txt"], IQ).tolist() == SAMPLES.reshape(2, 2, 2).tolist()


@pytest.mark.parametrize(
    ("name", "content", "layout", "message"),
    [
        (
            "x.csv",
            "time,value\n0,5\n1,6\n",
            REAL,
            "line 2: a row has 2 values, and a token of this port has 1",
        ),
        ("x.txt", "1 2\n3\n4 5\n6\n", IQ, "line 2: this row has 1 values"),
        ("x.txt", "1 2\n3\n", IQ, "3 values are not a whole number of tokens of 2"),
        ("x.txt", "TLAST\n1\n2\n3\n", REAL, "packets of 1 and of 2 values"),
        ("x.csv", "1,2\n", Layout(rank=3), "cannot hold this port's shape"),
        ("x.csv", "1\n2\n", IQ, "line 1: complex samples need two columns"),
        ("x.cs16", "12345", IQ, "5 bytes"),
        ("x.cs16", "1234", REAL, "this port is real"),
        ("x.sigmf-meta", "{", IQ, "not a readable SigMF"),
        ("x.sigmf-meta", '{"global": {"core:num_channels": "1"}}', IQ, "num_channels must be an integer"),
        ("x.sigmf", "junk", IQ, "not a readable SigMF"),
        ("x.png", "junk", RGBA, "not a PNG or JPEG"),
        ("x.png", "junk", IQ, "suits only a video port"),
        ("x.xlsx", "", IQ, r"Use one of \.npy"),
        ("x.mat", "", IQ, "is not a whole MATLAB file"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, layout, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_array([tmp_path / name], layout)


@pytest.mark.parametrize("mode", ["RGBA", "RGB", "L", "LA", "P", "1"])
def test_every_kind_of_png_becomes_rgba(tmp_path, mode):
    picture = Image.fromarray(PICTURE).convert(mode)
    picture.save(tmp_path / "x.PNG")
    assert np.array_equal(read_array([tmp_path / "x.PNG"], RGBA), np.asarray(picture.convert("RGBA")))


def test_sixteen_bit_grey_is_scaled_or_kept(tmp_path):
    Image.fromarray(np.array([[0x1234, 0xFFFF]], np.uint16)).save(tmp_path / "x.png")
    assert read_array([tmp_path / "x.png"], RGBA).tolist() == [[[0x12] * 3 + [255], [255] * 4]]
    assert read_array([tmp_path / "x.png"], Layout(video=True, signed=False)).tolist() == [[0x1234, 0xFFFF]]


def test_a_photograph_is_turned_upright(tmp_path):
    stored, exif = np.zeros((16, 32, 3), np.uint8), Image.Exif()
    stored[:, :16], exif[0x0112] = 255, 6
    Image.fromarray(stored).save(tmp_path / "x.jpg", exif=exif)
    shown = read_array([tmp_path / "x.jpg"], RGBA)
    assert shown.shape == (32, 16, 4) and shown[:16, :, 0].min() > 250 and shown[16:, :, 0].max() < 5


def test_frames_go_to_numbered_files_and_come_back_in_order(tmp_path):
    frames = np.stack([PICTURE + n for n in range(3)])
    files = write_array(tmp_path / "f.png", frames, RGBA)
    assert [file.name for file in files] == ["f-0001.png", "f-0002.png", "f-0003.png"]
    for file, number in zip(files, (2, 9, 10), strict=True):
        file.rename(tmp_path / f"f{number}.png")
    assert np.array_equal(read_array([tmp_path / "f*.png"], RGBA), frames)
    write_array(tmp_path / "small.jpg", PICTURE[:2], RGBA)
    with pytest.raises(InputError, match=r"small\.jpg has shape \(2, 5, 4\)"):
        read_array([tmp_path / "f2.png", tmp_path / "small.jpg"], RGBA)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "png", None)
    with pytest.raises(ToolError, match=r'pip install "\.\[images\]"'):
        write_array(tmp_path / "x.png", PICTURE.astype(np.uint16), replace(RGBA, bits=16))


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    (tmp_path / "x").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "x") as scratch:
        scratch.write_text("ne")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_archive_gives_the_array_that_is_chosen_or_has_the_name_of_the_port(tmp_path):
    np.savez_compressed(path := tmp_path / "data.npz", a=[[1, 2], [3, 4]], b=[5, 6], text=[None])
    assert read_array([path], Layout(name="b")).tolist() == [5, 6]
    assert read_array([f"{path}:array=a:columns=1"], Layout(name="b")).tolist() == [2, 4]
    with pytest.raises(InputError, match=r"no array 'x'.*data\.npz:array=NAME.*a, b, text"):
        read_array([path], Layout())
    with pytest.raises(InputError, match="archive of numbers"):
        read_array([path], Layout(name="text"))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="not a whole"):
        read_array([path], Layout(name="b"))


def test_an_archive_of_one_array_suits_any_port(tmp_path):
    write_array(path := tmp_path / "y.NPZ", np.array([7, 8]), Layout(name="y"))
    assert np.load(path)["y"].tolist() == read_array([path], Layout()).tolist() == [7, 8]
