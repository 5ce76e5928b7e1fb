"""Pictures as a network's inputs, and its outputs as real values."""

import json

import flatbuffers
import numpy as np
import pytest
from typer.testing import CliRunner

pytest.importorskip("tflite_micro")
from PIL import Image
from stateful_models import heard, listener
from tflite_models import Model, packed, schema

from tilewright import flow
from tilewright.cli.commands import app
from tilewright.errors import InputError, InputWarning
from tilewright.formats.notes import collecting

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
MEAN, STD = np.array([123.7, 116.3, 103.5]), np.array([58.4, 57.1, 57.4])
SCALE, ZERO = 0.02, -14


def metadata(mean, std):
    """A ModelMetadata whose one input has NormalizationOptions."""
    builder = flatbuffers.Builder()

    def table(fields, kind=0):
        builder.StartObject(9)
        for number, offset in fields.items():
            builder.PrependUOffsetTRelativeSlot(number, offset, 0)
        builder.PrependUint8Slot(0, kind, 0)
        return builder.EndObject()

    floats = [builder.CreateNumpyVector(np.array(each, "f4", ndmin=1)) for each in (mean, std)]
    inner = table({1: table(dict(enumerate(floats)))}, kind=1)
    for field in (4, 2, 3):  # process_units, input_tensor_metadata, subgraph_metadata
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(inner)
        inner = table({field: builder.EndVector()})
    builder.Finish(inner, b"M001")
    return bytes(builder.Output())


def camera(folder, shape=(5, 6, 3), steps=(SCALE, ZERO), dtype="int8", described=None, **parameters):
    model = Model((1, *shape), dtype=dtype, scale=steps[0])
    model.tensors[model.x].quantization.zeroPoint = [steps[1]]
    model.dense(model.unary(model.x, "QUANTIZE") if dtype == "uint8" else model.x, 7)
    file = model.file()
    if described:
        file.metadata = [entry := schema.MetadataT()]
        entry.name = "TFLITE_METADATA"
        entry.buffer = model.tensors[model.tensor([1], "uint8", data=list(described))].buffer
    (folder / "m.tflite").write_bytes(packed(file))
    return flow.build(folder / "m.tflite", parameters or {"macs": 32})


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return camera(tmp_path_factory.mktemp("camera"))


@pytest.fixture(autouse=True)
def picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PIXELS).save("cat.png")


def taken(design, x):
    """The bytes that the hardware gets of a file or an array, and all that is said of them."""
    with collecting() as notes:
        job = design.job(flow.read_inputs(design, {"x": x}) if isinstance(x, str) else {"x": x}, {})
    return job.inputs["x"].tolist(), " ".join([*notes, *job.warnings])


def steps(real, scale=SCALE, zero=ZERO):
    return (np.rint(real / scale) + zero).tolist()


@pytest.mark.parametrize(
    ("choices", "real"),
    [
        ("range=-1,1", PIXELS / 127.5 - 1),
        ("range=1,0", 1 - PIXELS / 255),
        ("mean=127:std=129", (PIXELS - 127.0) / 129),
        ("mean=123.7,116.3,103.5:std=[58.4, 57.1, 57.4]:resize", (PIXELS - MEAN) / STD),
        ("mean=0.485,0.456,0.406:std=0.229:range=0,1", (PIXELS / 255 - [0.485, 0.456, 0.406]) / 0.229),
        ("channel=b,g,r:mean=1,2,3:std=99", (PIXELS[..., ::-1] - [1, 2, 3]) / 99),
    ],
)
def test_the_user_states_the_scaling(built, choices, real):
    assert taken(built, f"cat.png:{choices}") == (steps(real), "")


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ("", "say how its pixels were scaled in training, as in FILE.png:range=-1,1"),
        (":mean=0.5:std=0.5", "Give cat.png:mean=0.5:std=0.5:range=0,1"),
        (":mean=1,2", "mean must be one number, or one for each of the 3 channels"),
        (":mean=nan", "mean must be one number"),
        (":std=0", "std must be above 0"),
        (":range=0-1", "range must be the values of black and of white"),
        (":range=1,1", "two different ends"),
        (":resize=8x8", "resize must stand alone, or be stretch or crop"),
        (":real", "has no choice 'real'"),
    ],
)
def test_bad_choices(built, choices, message):
    with pytest.raises(InputError, match=message):
        taken(built, f"cat.png{choices}")


def test_a_picture_is_laid_out_as_the_model_wants(tmp_path):
    planes = camera(tmp_path, (3, 5, 6), described=metadata(MEAN, STD))
    for x in ("cat.png", "cat.png:mean=123.7,116.3,103.5:std=58.4,57.1,57.4", PIXELS.transpose(2, 0, 1)):
        assert taken(planes, x)[0] == steps(((PIXELS - MEAN) / STD).transpose(2, 0, 1))
    grey = np.asarray(Image.fromarray(PIXELS).convert("L"))
    Image.fromarray(grey).save("grey.pgm")
    for shape in ((5, 6), (1, 5, 6)):
        design = camera(tmp_path, shape)
        for name in ("grey.pgm", "cat.png"):
            x, said = taken(design, f"{name}:range=0,1")
            assert x == steps(grey.reshape(shape) / 255) and ("mixed to grey" in said) == (name == "cat.png")
    with pytest.raises(InputError, match=r"has shape \(30,\), which is not one of 1, 3 or 4 channels"):
        taken(camera(tmp_path, (30,)), "cat.png")


def test_a_picture_is_resized_only_when_asked(built):
    wide = Image.fromarray(np.pad(PIXELS, [(0, 0), (2, 2), (0, 0)]))
    wide.save("wide.png")
    with pytest.raises(InputError, match=r"10 pixels wide and 5 high.*Give wide.png:range=0,1:resize to"):
        taken(built, "wide.png:range=0,1")
    x, said = taken(built, "wide.png:resize:range=0,1")
    assert (
        x == steps(np.asarray(wide.resize((6, 5), Image.BILINEAR)) / 255)
        and "proportions were changed" in said
    )
    x, said = taken(built, "wide.png:range=0,1:resize=crop")
    assert x == steps(PIXELS / 255) and "sides were cut off" in said


def test_only_a_network_takes_a_scaling():
    with pytest.raises(InputError, match="has no choice 'mean'"):
        flow.read_inputs("color_detect", {"x": "cat.png:mean=3"})


def test_the_metadata_states_the_scaling_unless_the_user_does(tmp_path):
    design = camera(tmp_path, described=metadata(MEAN, STD))
    for given in ("cat.png", PIXELS):
        x, said = taken(design, given)
        assert x == steps((PIXELS - MEAN) / STD) and "mean=123.7,116.3,103.5:std=58.4,57.1,57.4" in said
    assert taken(design, "cat.png:range=0,1") == (steps(PIXELS / 255), "")
    with pytest.raises(InputError, match="must have shape"):
        taken(design, PIXELS[0, 0])


def test_a_model_of_uint8_scales_pictures_and_not_its_own_bytes(tmp_path):
    design = camera(tmp_path, steps=(0.0125, 131), dtype="uint8", described=metadata(127, 129))
    assert taken(design, "cat.png")[0] == steps((PIXELS - 127.0) / 129, 0.0125, 131)
    assert taken(design, PIXELS) == (PIXELS.tolist(), "")


def test_metadata_that_matches_the_range_keeps_every_level(tmp_path):
    design = camera(tmp_path, steps=(2 / 127.5, 0), described=metadata(127.5, 63.75))
    assert taken(design, "cat.png")[0] == (PIXELS.astype(int) - 128).tolist()


@pytest.mark.parametrize("described", [metadata(0, 0), metadata(MEAN, STD)[:60], b"no flatbuffer"])
def test_damaged_metadata_is_left_out_with_a_warning(described, tmp_path):
    with pytest.warns(InputWarning, match="metadata of .* is damaged"):
        design = camera(tmp_path, described=described)
    with pytest.raises(InputError, match="say how its pixels were scaled"):
        taken(design, "cat.png")


def invoke(*arguments):
    return CliRunner().invoke(app, [str(each) for each in arguments])


@pytest.mark.parametrize("parameters", [{"macs": 32}, {"arch": "unrolled"}], ids=str)
def test_real_values_and_the_best_five(parameters, tmp_path):
    design = camera(tmp_path, (2, 2), **parameters)
    result, port = flow.model(design, {"x": np.int8([[9, -90], [70, 3]])}), design.manifest["outputs"]["y"]
    real = np.float32((result.outputs["y"].astype(int) - port["zero_point"]) * port["scale"])
    assert np.array_equal(flow.real_outputs(design, result.outputs)["y"], real)
    for name, load in (("y.npy", np.load), ("y.csv", lambda path: np.loadtxt(path, delimiter=","))):
        assert np.array_equal(load(*flow.write_outputs(design, result.outputs, {"y": f"{name}:real"})), real)
    order = sorted(range(7), key=lambda n: -real[n])[:5]
    assert result.to_json()["best"] == {"y": [[{"class": n, "value": real[n]} for n in order]]}


def test_a_folder_may_be_named_like_a_choice(built, tmp_path):
    assert flow.write_outputs(built, flow.model(built).outputs, {"y": "run:rate=3/y.npy"})[0].is_file()


def test_an_autoencoder_has_no_classes(tmp_path):
    assert "best" not in flow.model(camera(tmp_path, (7,))).to_json()


@pytest.mark.parametrize("command", ["model", pytest.param("sim", marks=pytest.mark.full)])
def test_one_archive_holds_several_inputs_and_outputs(command, tmp_path):
    (tmp_path / "m.tflite").write_bytes(listener())
    inputs, wanted = heard(12)
    np.savez("x.npz", **inputs)
    start = [command, "m.tflite", "-p", "macs=32", "--in", "x0=x.npz", "--in", "x1=x.npz"]
    best = json.loads(invoke(*start, "--out", "y0=y.npz:real", "--out", "y1=y.npz", "--json").stdout)["best"]
    with np.load("y.npz") as saved:
        assert list(best) == ["y0"] and saved["y1"].tolist() == wanted["y1"]
        assert [[row[0]["class"]] for row in best["y0"]] == wanted["y1"]
        assert [row[0]["value"] for row in best["y0"]] == saved["y0"].max(axis=1).tolist()
    text = invoke(*start).stdout
    assert "{class} ({value:.4g}), ".format(**best["y0"][0][0]) in text and "all 12 inferences" in text
    assert "Leave :real out" in invoke(*start, "--out", "y1=y.npy:real").stderr
