"""The Verilog against TFLite Micro. A model's layers are checked by running it cut after each."""

import numpy as np
import pytest
from tiers import tiered

pytest.importorskip("tflite_micro")
from random_networks import random_model
from tflite_models import RELU, Model, micro, mobilenet_v2, resnet50

from tilewright import flow
from tilewright.errors import InputError
from tilewright.sim import Options
from tilewright.sim.options import Aborted, BusError
from tilewright.sim.run import run_trials
from tilewright.sim.trial import Trial
from tilewright.soc import StatusBits

SMALL = {"macs": 32, "activation_bytes": 4096, "weight_bytes": 16384}
USUAL = {"macs": 128, "activation_bytes": 65536, "weight_bytes": 65536}
LARGE = {"bus": 512, "activation_bytes": 32768, "weight_bytes": 1 << 19}
VERILOG = {}


def verilog(built):
    """Made for the first model that an engine gets, and then used for all."""
    key = built.socket, *built.parameters.items()
    return VERILOG.get(key) or VERILOG.setdefault(key, built.verilog)


def run(cases, folder, parameters, socket="axi", **options):
    """Each case is a file's content and an input. Holds the outputs to TFLite Micro's."""
    options, trials, sizes, built = Options(**options), [], [], None
    for content, x in cases:
        (path := folder / "model.tflite").write_bytes(content)
        built = flow.build(path, parameters, name="npu", socket=socket)
        trials.append(Trial(built, built.job({"x": x}, {}), options))
        sizes.append(built.design.network.inputs["x"].size)
    results = run_trials(built, trials, options, verilog(built))
    for number, (result, (content, x)) in enumerate(zip(results, cases, strict=True)):
        assert result.passed, (number, result.problems)
        each = x if x.size > sizes[number] else [x]
        assert np.array_equal(result.outputs["y"].ravel(), np.ravel([micro(content, one) for one in each])), (
            number
        )
    return results


def every_layer(seeds, folder, parameters):
    """Leaves out the models that have a layer too large for the engine."""
    cases = []
    for model in map(random_model, seeds):
        x, count = model.example(), len(model.operators)
        try:
            flow.build(model.save(folder / "whole.tflite"), parameters)
        except InputError as error:
            assert "does not fit" in str(error)
            continue
        cases += [(model.content(layers), x) for layers in range(1, count + 1)]
    return cases


def residual():
    """Its maps do not fit the small engine."""
    model = Model((1, 20, 18, 3), 1)
    x = model.conv(model.x, 12, (3, 3), fused=RELU)
    x = model.add(x, model.conv(x, 12, (3, 3), groups="depthwise"))
    model.softmax(model.dense(model.pool(x, "AVERAGE", (3, 3), (3, 3), same=True), 7))
    return model


def test_random_models_under_stalls(tmp_path):
    cases = every_layer(range(12), tmp_path, SMALL)
    assert len(cases) > 40
    run(cases, tmp_path, SMALL, stall=0.3)


@pytest.mark.parametrize("first", tiered(range(0, 300, 50), full=1))
def test_300_random_models(first, tmp_path):
    models = [random_model(seed) for seed in range(first, first + 50)]
    cases = [(m.content(n + 1), x) for m in models for x in [m.example()] for n in range(len(m.operators))]
    results = run(cases, tmp_path, USUAL | {"weight_bytes": 1 << 17}, stall=0.2 * (first % 100 > 0))
    assert np.mean([len(np.unique(each.outputs["y"])) > 1 for each in results]) > 0.9


@pytest.mark.full
@pytest.mark.parametrize(
    ("changes", "socket", "simulator"),
    [
        ({"bus": 32}, "axi", "verilator"),
        ({"bus": 128, "macs": 64}, "axi", "verilator"),
        ({"macs": 256, "bus": 512, "activation_bytes": 8192, "weight_bytes": 65536}, "axi", "verilator"),
        *(
            pytest.param(LARGE | {"macs": macs}, "axi", "verilator", marks=pytest.mark.soak)
            for macs in (512, 1024, 2048, 4096)
        ),
        ({}, "esp", "verilator"),
        ({}, "axi", "icarus"),
    ],
)
def test_other_engines(changes, socket, simulator, tmp_path):
    seeds = range(300, 303 if simulator == "icarus" else 320)
    cases = [*every_layer(seeds, tmp_path, SMALL | changes), (residual().content(), residual().example())]
    run(cases, tmp_path, SMALL | changes, socket, stall=0.2, simulator=simulator)


def test_maps_go_through_memory_in_the_predicted_time(tmp_path):
    model = residual()
    (result,) = run([(model.content(), model.example())], tmp_path, SMALL)
    assert result.bytes_written == 2 * 20 * 18 * 12 + 7
    assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.03)
    assert sum(layer["bytes_written"] for layer in result.layers) == result.bytes_written


def test_several_inferences_in_one_job(tmp_path):
    model = residual()
    built, x = (
        flow.build(model.save(tmp_path / "m.tflite"), SMALL, name="npu"),
        [model.example() for _ in range(3)],
    )
    result = flow.sim(built, {"x": x}, {"x_stride": 1100, "y_stride": 9}, stall=0.1)
    assert result.passed
    assert np.array_equal(result.outputs["y"], [micro(model.content(), each) for each in x])


def perceptron(*sizes):
    model = Model((1, sizes[0]))
    x = model.x
    for size in sizes[1:]:
        x = model.dense(x, size, fused=RELU)
    return model


def test_weights_that_fit_are_read_once_in_a_batch(tmp_path):
    model = perceptron(96, 64, 64, 10)
    one, five = run(
        [(model.content(), x) for x in (model.example(), np.stack([model.example() for _ in range(5)]))],
        tmp_path,
        SMALL,
    )
    assert five.bytes_read - one.bytes_read < one.bytes_read / 2


def test_larger_weights_serve_several_inferences_at_once(tmp_path):
    """The batches fill their last group in part, leave one inference over, and are too small for a group."""
    model = perceptron(200, 128, 64, 30)
    batches = [np.stack([model.example() for _ in range(count)]) for count in (7, 9)]
    one, *several = run([(model.content(), x) for x in (model.example(), *batches)], tmp_path, SMALL)
    for result, count in zip(several, (7, 9), strict=True):
        assert result.bytes_read < 0.5 * count * one.bytes_read
        assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.03)


def test_a_residual_addition_takes_no_pass_of_its_own(tmp_path):
    layers = flow.describe(residual().save(tmp_path / "m.tflite")).layers
    assert [row["cycles"] > 0 for row in layers if row["kind"] in ("depthwise", "add")] == [True, False]


@pytest.fixture
def built(tmp_path):
    built = flow.build(residual().save(tmp_path / "m.tflite"), SMALL, name="npu")
    return built, verilog(built)


@pytest.mark.parametrize("error", [BusError("read", 1), BusError("read", 20), BusError("write", 3)], ids=str)
def test_a_bus_error_ends_the_job(built, error):
    """The first two spoil a command."""
    options, (design, text) = Options(bus_error=error, stall=0.1), built
    (result,) = run_trials(design, [Trial(design, design.job({}, {"batch": 2}), options)], options, text)
    assert result.passed, result.problems
    assert result.status == (StatusBits.READ_ERROR if error.channel == "read" else StatusBits.WRITE_ERROR)


def test_an_image_of_other_sizes_or_another_version_is_refused_and_a_reset_leaves_no_trace(
    built, tmp_path, monkeypatch
):
    options, (design, text) = Options(), built
    other = flow.build(tmp_path / "m.tflite", SMALL | {"activation_bytes": 8192}, name="npu")
    job = design.job({}, {})
    trials = [Trial(other, other.job({}, {}), options)]
    with monkeypatch.context() as patch:
        patch.setattr("tilewright.hls.networks.engine.VERSION", 1)
        older = flow.build(tmp_path / "m.tflite", SMALL, name="npu")
        trials.append(Trial(older, older.job({}, {}), options))
    trials += [Trial(design, Aborted(job, 3000), options), Trial(design, job, options)]
    *foreign, _, last = run_trials(design, trials, options, text)
    assert [(each.status, each.bytes_written) for each in foreign] == [(StatusBits.REFUSED, 0)] * 2
    assert last.passed


@pytest.mark.full
def test_the_verilog_does_not_depend_on_the_model(tmp_path):
    paths = [random_model(seed).save(tmp_path / f"{seed}.tflite") for seed in (1, 2)]
    assert len({flow.build(path, USUAL, name="npu").verilog for path in paths}) == 1


@pytest.mark.parametrize(
    ("make", "most"), [(mobilenet_v2, 450_000), pytest.param(resnet50, 2_600_000, marks=pytest.mark.full)]
)
def test_2048_macs_are_predicted_to_stay_busy(make, most, tmp_path):
    built = flow.build(make().save(tmp_path / "m.tflite"), {"macs": 2048, "bus": 512})
    assert sum(row["cycles"] for row in built.design.layers()) <= most


@pytest.mark.full
def test_mobilenet_v2_keeps_the_array_busy_through_memory(tmp_path):
    model = mobilenet_v2()
    result = flow.sim(model.save(tmp_path / "m.tflite"), {"x": (x := model.example())})
    assert result.passed and result.bytes_written > 2_000_000
    assert np.array_equal(result.outputs["y"], micro(model.content(), x, 1 << 24))
    assert len(np.unique(result.outputs["y"])) > 20
    assert result.utilization >= 0.6
    assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.03)


@pytest.mark.full
def test_firmware_tells_of_floats_that_were_clamped(tmp_path):
    result = flow.soc(
        flow.build(residual().save(tmp_path / "m.tflite"), SMALL), {"x": np.full((20, 18, 3), 255.0)}
    )
    assert result.passed and "were clamped" in result.warnings[0]


@pytest.mark.full
@pytest.mark.parametrize("batch", [0, 2])
def test_firmware_runs_an_inference(batch, tmp_path):
    model = residual()
    x = np.stack([model.example()] * batch) if batch else model.example()
    result = flow.soc(flow.build(model.save(tmp_path / "m.tflite"), SMALL), {"x": x})
    assert result.passed
    assert np.array_equal(
        result.outputs["y"].reshape(-1, 7)[-1], micro(model.content(), x[-1] if batch else x)
    )
