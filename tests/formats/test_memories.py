import numpy as np
import pytest

from tilewright import flow
from tilewright.errors import InputError
from tilewright.formats import Layout, read_array, read_table, write_array
from tilewright.generators.farrow.parameters import Parameters
from tilewright.generators.farrow.taps import DEFAULT_TAPS

TAPS = [-11, 22, 90, 22, -11]


def saved(tmp_path, name, text):
    (tmp_path / name.partition(":")[0]).write_text(text)
    return tmp_path / name


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.coe", "Radix=10;\nCoefData= -11,\n22,\n90,\n22,\n-11;"),
        ("x.txt", "Radix=10;\nCoefData= -11,\n22,\n90,\n22,\n-11;"),
        (
            "x.COE",
            "; 5 taps\nradix = 16; hex\nCoefficient_Width = 8;\ncoefdata = F5,16,\n; 1 more\n5a,16,f5\n;\n",
        ),
        ("x.coe", "memory_initialization_radix=16;\nmemory_initialization_vector=\nfff5 16 5a 0016 FFF5;"),
        ("x.coe", "radix=2; coefficient_width=8; coefdata=11110101,10110,1011010,10110,11110101;"),
        ("x.coe", "*****\nRADIX=8\nMEMDATA=177765,26,132,26,177765"),
        ("x.coe:bits=8", "radix=10;\ncoefdata=245,22,90,22,245;"),
        ("x.hex", "// 5 taps\nfff5\n0016 /* 1\n2 */\n00_5a // 3\n16\nFFF5\n"),
        ("x.mem", "@3 16 fff5\n@00000000\nfff5 16 5a\n"),
        ("x.mem:radix=2:bits=8", "11110101\n00010110\n01011010\n00010110\n11110101\n"),
        ("x.dat:radix=16:bits=32", "fffffff5\n16\n5a\n16\nfffffff5\n"),
    ],
)
def test_every_spelling_gives_the_same_words(tmp_path, name, text):
    path = saved(tmp_path, name, text)
    assert read_array([path], Layout()).tolist() == TAPS
    assert read_array([path], Layout(rank=1)).tolist() == TAPS
    assert read_table(path, bits=16).ravel().tolist() == TAPS


def test_the_sign_follows_the_port_and_a_doubt_is_told(tmp_path):
    path = saved(tmp_path, "x.hex", "ff\nfe\n13\n8\n")
    assert read_array([path], Layout(bits=8)).tolist() == [-1, -2, 19, 8]
    assert read_array([path], Layout(bits=8, signed=False)).tolist() == [255, 254, 19, 8]
    with pytest.warns(UserWarning, match="x.hex:bits=8"):
        assert read_array([path], Layout()).tolist() == [255, 254, 19, 8]
    with pytest.warns(UserWarning, match="8-bit two's complement"):
        assert read_table(saved(tmp_path, "x.coe", "radix=16;\ncoefdata=f5,16;")).tolist() == [[-11, 22]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "x.txt",
            "ff\nfe\n13\n8\n",
            "line 1: 'ff' and the other words look hexadecimal. Give x.txt:radix=16",
        ),
        ("x.txt", "8\n13\nfe\n", "line 3: 'fe' and the other words look hexadecimal"),
        ("x.coe", "coefdata=1,2;", "must have one radix"),
        ("x.coe:radix=16", "radix=10;\ncoefdata=1,2;", "has 10 and 16"),
        ("x.coe", "radix=10;\ncoefdata=1;\n2;\n", "line 3: '2' follows the semicolon"),
        ("x.coe", "radix=10;\ncoefdata=1,\n,2;", "line 3: a value is missing"),
        ("x.coe", "radix=2;\ncoefdata=1,2;", "line 2: '2' is not a number of radix 2"),
        ("x.coe", "radix=10;\ncoefdata=1;\ncoefdata=2;", "line 3: coefdata is given again"),
        ("x.mem", "@0 1 2\n@4 3\n", "line 2: there is no word at @3"),
        ("x.mem", "1 2\n@1 3\n", "line 2: address @1 has a word already"),
        ("x.mem", "12\nxx\n", "line 2: 'xx' is not a number"),
        ("x.hex", "0002fffe\n", "more than 16 bits.*x.hex:packed=32"),
        ("x.hex", ":020000000102FB\n", "Intel HEX"),
    ],
)
def test_what_cannot_be_read_is_refused(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read_array([saved(tmp_path, name, text)], Layout())


@pytest.mark.parametrize("name", ["x.coe", "x.hex"])
def test_words_come_back_as_written(tmp_path, name):
    write_array(tmp_path / name, DEFAULT_TAPS, Layout(rank=2))
    np.testing.assert_array_equal(Parameters(taps=tmp_path / name).table(), DEFAULT_TAPS)


def test_a_flat_vector_of_taps_needs_its_rows(tmp_path):
    path = saved(tmp_path, "t.coe", "radix=10;\ncoefdata=" + ",\n".join(map(str, DEFAULT_TAPS.flat)) + ";")
    with pytest.raises(InputError, match=r"t\.coe:rows=N"):
        flow.build("farrow", {"taps": path})
    np.testing.assert_array_equal(Parameters(taps=f"{path}:rows=4").table(), DEFAULT_TAPS)
