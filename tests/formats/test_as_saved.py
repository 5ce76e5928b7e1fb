"""Files as MATLAB, NumPy, spreadsheets and sound editors save them, and every type of port in every format."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from PIL import Image
from scipy.io import loadmat, savemat, wavfile

from tilewright import flow
from tilewright.errors import InputError, InputWarning
from tilewright.formats import Layout, read_array, read_table
from tilewright.hls import (
    BFloat16,
    Complex,
    Float16,
    Float32,
    Float64,
    Signed,
    Unsigned,
    Video,
    design,
    procedure,
)

pytestmark = pytest.mark.filterwarnings("ignore::tilewright.errors.InputWarning")
IQ, Q15 = Layout((2,), complex=True), Signed(16, 15)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wire(kind):
    @design
    def through(x: kind):
        return x

    return flow.build(through)


def copier(kind):
    @procedure
    def copy(x: kind):
        return x.copy()

    return flow.build(copy)


def received(built, name):
    """The words that the design's input gets from a file."""
    return built.job(flow.read_inputs(built, {"x": name}), {}).inputs["x"].tolist()


def read(text, layout=IQ, name="x.csv"):
    Path(name.partition(":")[0]).write_text(text, encoding="utf-8")
    return read_array([name], layout).tolist()


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Float32, "3f800000 c0200000"),
        (Float16, "3c00 c100"),
        (BFloat16, "3f80 c020"),
        (Float64, "3ff0000000000000 c004000000000000"),
    ],
)
def test_a_memory_file_holds_a_floats_bits(kind, text):
    built = wire(kind)
    flow.write_outputs(built, flow.model(built, {"x": [1.0, -2.5]}).outputs, {"y": "y.hex"})
    assert Path("y.hex").read_text().split() == text.split()
    Path("x.csv").write_text("\n".join(f"0x{word}" for word in text.split()))
    assert received(built, "y.hex") == received(built, "x.csv") == [1.0, -2.5]


def test_a_tensor_of_floats_has_its_bits_in_a_memory_file():
    built = copier(Float32[2])
    flow.write_outputs(built, {"y": np.float32([1, -2.5])}, {"y": "y.mem"})
    assert Path("y.mem").read_text().split() == ["3f800000", "c0200000"] and received(built, "y.mem") == [
        1,
        -2.5,
    ]


STREAM_FORMATS = [".npy", ".npz", ".mat", ".csv", ".txt", ".hex", ".coe"]


@pytest.mark.parametrize(
    ("kind", "more"),
    [
        *((kind, [".wav", ".sigmf-meta", ".sigmf"]) for kind in (Q15, Float16, BFloat16, Float32, Float64)),
        (Complex[Float32], [".wav", ".cf32", ".sigmf-meta"]),
        (Complex[Signed(8, 7)], [".cs8", ".cu8", ".cs16", ".cf32"]),
        (Unsigned(1), []),
        (Unsigned(64), []),
        (Signed(12)[3], []),
    ],
    ids=str,
)
def test_every_type_comes_back_from_every_format_that_holds_it(kind, more):
    built = wire(kind)
    y = flow.model(built).outputs["y"][:8]
    if kind.is_float:
        y.flat[:2] = np.nan, -np.inf
    for suffix in [*STREAM_FORMATS, *more]:
        flow.write_outputs(built, {"y": y}, {"y": f"y{suffix}"})
        np.testing.assert_array_equal(np.array(received(built, f"y{suffix}"), y.dtype), y, suffix)


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [(Video(Float16), "y.png", "suits only a video port"), (Complex[Float64], "y.cf32", "too large")],
)
def test_a_format_that_cannot_hold_the_values_is_refused(kind, name, message):
    with pytest.raises(InputError, match=message):
        flow.write_outputs(wire(kind), {"y": np.full((2, 2), 1e300)}, {"y": name})


def test_full_scale_is_the_largest_word():
    tone, words = np.float32([1, 0.5, -1, 0.99999]), [32767, 16384, -32768, 32767]
    wavfile.write("x.wav", 8000, tone)
    np.savetxt("x.csv", tone)
    savemat("x.mat", {"x": tone})
    tone.tofile("x.cf32")
    for kind, name in [(Q15, "x.wav"), (Signed(16), "x.wav"), (Q15, "x.csv"), (Q15, "x.mat")]:
        assert received(wire(kind), name) == words, name
    assert received(copier(Signed(16)[4]), "x.wav") == words
    assert received(wire(Complex[Q15]), "x.cf32") == [words[:2], words[2:]]
    assert received(wire(Complex[Signed(16)]), "x.cf32:scale=32768") == [words[:2], words[2:]]


@pytest.mark.parametrize("kind", [Q15, Signed(16)], ids=str)
def test_a_recording_past_full_scale_is_told_a_scale_that_works(kind):
    wavfile.write("x.wav", 8000, np.float32([1.25, -0.625]))
    with pytest.raises(InputError, match=r"Give x\.wav:scale=") as refusal:
        received(wire(kind), "x.wav")
    assert received(wire(kind), str(refusal.value).split()[-1]) == pytest.approx([32767, -16384], rel=0.002)


@pytest.mark.parametrize(
    ("kind", "stored", "words"),
    [
        (Q15, np.array([[0.5, -0.25]]), [16384, -8192]),
        (Q15, np.int16([[5], [-7]]), [5, -7]),
        (Signed(8), scipy.sparse.csc_array([[0.0, 3.0]]), [0, 3]),
        (Unsigned(1), np.array([True, False]), [1, 0]),
        (Complex[Q15], np.array([0.5j, -0.25]), [[0, 16384], [-8192, 0]]),
        (Complex[Q15], np.int16([[1, 2]]), [[1, 2]]),
        (Video(Unsigned(8)), np.uint8([[1, 2, 3], [4, 5, 6]]), [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_matlab_variables(kind, stored, words):
    savemat("x.MAT", {"fs": 8000.0, "x": stored}, do_compression=True, appendmat=False)
    assert received(wire(kind), "x.MAT") == words


def test_matlab_stores_whole_doubles_as_integers_and_they_stay_real_values():
    savemat("x.mat", {"signal": np.uint8([[1, 0]])})
    content = bytearray(Path("x.mat").read_bytes())
    content[144] = 6  # The variable's class becomes double.
    Path("x.mat").write_bytes(content)
    assert loadmat("x.mat")["signal"].dtype == np.uint8 and received(wire(Signed(8, 4)), "x.mat") == [16, 0]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("x.mat", r"x\.mat:array=NAME. It has: a, b"),
        ("x.mat:array=b", r"b in x\.mat is a struct"),
        ("hdf.mat", r"version 7\.3.*'-v7'"),
        ("octave.mat", "not a whole MATLAB file.*'-v7'"),
    ],
)
def test_matlab_files_that_cannot_be_read(name, message):
    savemat("x.mat", {"a": 1, "b": {"c": 2}})
    Path("hdf.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(512))
    Path("octave.mat").write_text("# Created by Octave 9.2.0\n# name: x\n# type: matrix\n" + " 1 2\n" * 40)
    with pytest.raises(InputError, match=message):
        read_array([name], Layout())


def test_taps_from_matlab():
    def impulse_response(built):
        return flow.model(built, {"x": [[1000, 0], [0, 0]]}).outputs["y"].tolist()

    listed = flow.build("fir", {"taps": [[0.5, 0], [0, 0.25]], "complex_taps": True})
    savemat("taps.mat", {"h": np.array([0.5, 0.25j])})
    Path("taps.csv").write_text("0.5+0i,0+0.25i\n")
    for name in ("taps.mat", "taps.csv"):
        built = flow.build("fir", {"taps": name, "complex_taps": True})
        assert impulse_response(built) == impulse_response(listed) != [[0, 0], [0, 0]]
        with pytest.raises(InputError, match="real numbers"):
            read_table(name)


@pytest.mark.parametrize(
    "text",
    [
        "1+2i\n-3-1i\n4+0i\n",
        "1+2i,-3-1i,4+0i\n",
        "z\n1+2i\n-3-i\n4\n",
        "   1.0000 + 2.0000i  -3.0000 - 1.0000i   4.0000 + 0.0000i\n",
        " (1.0e+00+2.0e+00j)\n (-3.0e+00+-1.0e+00j)\n (4.0e+00+0.0e+00j)\n",
        '"(1+2j)"\n"(-3-1j)"\n"(4+0j)"\n',
        "1,0+2,0i;-3,0-1,0i;4,0\n",
        "t,z\n0.1,1+2J\n0.2,-3-1J\n0.3,4+0J\n",
        "re,im,notes\n1,2,first\n-3,-1,\n4,0,7\n",
        "re,im,notes\n1,2,\n-3,-1,\n4,0,\n",
        'Note,Imag,Real\n"two\nlines, quoted",2,1\n,-1,-3\nok; fine | good,0,4\n',
        "Run 7\nwho;when;what;I;Q\n;;;mV;mV\nAda;12:00;a, b;1;2\nAda;12:01;;-3;-1\nAda;12:02;;4;0\n",
        "i\tre\tim\n0\t1\t2\n1\t-3\t-1\n2\t4\t0\n",
        ",re,im\n0,1,2\n1,-3,-1\n2,4,0\n",
        "y_re,y_im,x_re,x_im\n9,9,1,2\n9,9,-3,-1\n9,9,4,0\n",
        "re im note\n1 2 the first one\n-3 -1\n4 0 last\n",
        "a,b,remark\n1,2,3 dB down, or so\n-3,-1,\n4,0,\n",
    ],
)
def test_complex_samples_however_they_are_written(text):
    assert read(text) == [[1, 2], [-3, -1], [4, 0]]


@pytest.mark.parametrize("layout", [Layout(), Layout(rank=1)])
def test_columns_of_words_and_times_are_left_out_and_named(layout):
    with pytest.warns(InputWarning, match="the data is under level. Left out: 'when', 'state'"):
        assert read("when,state,level\n2026-01-05,on,5\n2026-01-06,off,-7\n", layout) == [5, -7]


@pytest.mark.parametrize(
    ("text", "layout", "message"),
    [
        ("1+2i\n3+4i\n", Layout(), r"line 1: '1\+2i' is complex"),
        ("re,im,note\n1,2,a\n3,,b\n", IQ, "line 3: a value is missing"),
        ('note,re,im\n"a\nb",1,2\nc, d,3,4\n', IQ, "line 4: this row has 4 values, and the header 3"),
        ("run,re,im\na,1,2\nb,3,4\nTotal,4,6\n", IQ, "line 4: 'Total' looks like a summary"),
        ("time,volts\n0,5 V\n1,6 V\n", Layout(), "a row has 2 values"),
        ("0,1+2i,3+4i\n1,5+6i,7+8i\n", IQ, r"x\.csv:columns=1,2"),
    ],
)
def test_a_table_that_is_unclear_is_refused(text, layout, message):
    with pytest.raises(InputError, match=message):
        read(text, layout)


def test_unsigned_data_for_a_signed_port_is_told_how_to_keep_its_order():
    with pytest.raises(InputError, match="subtract 128 from every value"):
        flow.model(wire(Signed(8)), {"x": np.uint8([20, 184])})


@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 3), (3, 4, 5)])
def test_a_picture_suits_a_tensor_of_its_shape(shape):
    built, pixels = copier(Unsigned(8)[shape]), np.arange(np.prod(shape), dtype=np.uint8).reshape(shape)
    flow.write_outputs(built, {"y": pixels}, {"y": "y.png"})
    assert np.array_equal(Image.open("y.png"), np.moveaxis(pixels, 0, -1) if shape[0] == 3 else pixels)
    assert received(built, "y.png") == pixels.tolist()
