"""The operators beyond a plain CNN's, against TFLite Micro after every layer. Each case is three inferences in turn."""

import re

import numpy as np
import pytest
from tiers import tiered

pytest.importorskip("tflite_micro")
from random_operators import FUNCTIONS, KINDS, Dice, cuts, function, random_operators
from tflite_models import Model, micro, micro_each, schema

from tilewright import flow
from tilewright.errors import InputError
from tilewright.formats.networks.operators import TFLITE_OPERATORS
from tilewright.sim import Options
from tilewright.sim.run import run_trials
from tilewright.sim.trial import Trial

ANY = {"macs": 32, "activation_bytes": 4096, "weight_bytes": 16384, "state": True, "wide": True}
ROUND = len(KINDS)


def fitted(path, parameters):
    """A few models have a layer that is too large for so small an engine. The sizes that the refusal names must do."""
    try:
        return flow.build(path, parameters, name="npu")
    except InputError as error:
        assert "does not fit" in str(error)
        return flow.build(path, parameters | dict(re.findall(r"-p (\w+)=(\d+)", str(error))), name="npu")


def cases(seeds, folder, parameters):
    """Each as a build, a job, and TFLite Micro's outputs."""
    for seed in seeds:
        model = random_operators(seed)
        for count in cuts(model):
            built = fitted(model.save(folder / "m.tflite", count), parameters)
            job, network = built.job({}, {"batch": 3}, seed=seed), built.design.network
            wanted = micro_each(
                model.content(count), [job.inputs[x] for x in network.inputs], len(network.outputs)
            )
            yield built, job, dict(zip(network.outputs, wanted, strict=True))


def rows(outputs):
    return {name: array.reshape(3, -1).tolist() for name, array in outputs.items()}


@pytest.mark.parametrize("first", tiered(range(0, 100 * ROUND, 2 * ROUND), quick=1, full=3))
def test_the_model_and_the_reference(first, tmp_path):
    for built, job, wanted in cases(range(first, first + 2 * ROUND), tmp_path, ANY):
        assert rows(built.design.reference(job)) == rows(wanted)
        assert rows(built.design.model(job).outputs) == rows(wanted)


def test_a_layer_that_does_not_fit_runs_with_the_size_that_is_named(tmp_path):
    sizes = set()
    for built, job, wanted in cases([5301, 5371], tmp_path, ANY):
        sizes.add(built.design.program.engine.activation_bytes)
        assert rows(built.design.model(job).outputs) == rows(wanted)
    assert sizes == {4096, 8192}


@pytest.mark.parametrize("first", tiered(range(5000, 5000 + 40 * ROUND, 2 * ROUND), quick=0, full=1))
def test_the_verilog_under_stalls(first, tmp_path):
    """The count of inputs and outputs is in the hardware, so the cases of the commonest counts share a build each."""
    options, builds = Options(stall=0.2), {}
    for case in cases(range(first, first + 2 * ROUND), tmp_path, ANY):
        builds.setdefault(case[0].design.program.engine, []).append(case)
    for own in sorted(builds.values(), key=len)[-3:]:
        results = run_trials(
            own[0][0], [Trial(built, job, options) for built, job, _ in own], options, own[0][0].verilog
        )
        for result, (_, _, wanted) in zip(results, own, strict=True):
            assert result.passed, result.problems
            assert rows(result.outputs) == rows(wanted)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_every_byte_at_many_scales(name, tmp_path):
    x = np.arange(-128, 128, dtype=np.int8)
    for seed in range(25):
        model = Model((1, 256), seed, scale=0.002 * 1.3**seed)
        function(model, Dice(model), model.x, name)
        y = flow.model(flow.build(model.save(tmp_path / "m.tflite"), ANY), {"x": x}).outputs["y"]
        assert np.array_equal(y, micro(model.content(), x)), seed


def test_the_random_models_draw_every_operator_that_is_read():
    from random_networks import random_model

    names = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
    models = [make(seed) for make in (random_operators, random_model) for seed in range(10 * ROUND)]
    assert TFLITE_OPERATORS.keys() - {names[code] for model in models for code in model.codes} == set()


def test_a_function_of_one_value_in_several_layers_costs_nothing(tmp_path):
    model = Model((1, 4, 4, 8))
    x = model.conv(model.x, 16)
    gate = function(model, Dice(model), x, "LOGISTIC")
    model.operator("MUL", [x, gate], model.activation(model.shape(x), 0.05), "Mul")
    assert [row["cycles"] > 0 for row in flow.describe(model.save(tmp_path / "m.tflite")).layers] == [
        True,
        False,
        False,
    ]


def test_space_to_batch_pads_with_the_zero_point(tmp_path):
    model = Model((1, 1, 1, 1))
    inputs = [model.x, model.integers([2, 2]), model.integers([[1, 0], [0, 1]])]
    model.operator("SPACE_TO_BATCH_ND", inputs, model.like(model.x, (4, 1, 1, 1)))
    y, zero = (
        flow.model(model.save(tmp_path / "m.tflite"), {"x": [[[100]]]}).outputs["y"],
        model.zero(model.x),
    )
    assert y.ravel().tolist() == [zero, zero, 100, zero] != [0, 0, 100, 0]


def test_the_manual_lists_the_operators_that_are_read():
    import operator_table

    assert operator_table.PAGE.read_text() == operator_table.page(), "Run python tests/operator_table.py."
