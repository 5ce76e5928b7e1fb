"""Every transform keeps the meaning: the interpreter gives NumPy's results after each, and so does the hardware."""

import numpy as np
import pytest
from random_loops import forms_of, random_loops, same
from random_programs import loaded, program_source
from tiers import tiered

from tilewright import flow
from tilewright.hls.ir.form import Faulted
from tilewright.hls.ir.interpreter import interpret
from tilewright.hls.transforms.maps import find_maps
from tilewright.hls.transforms.tile import tile
from tilewright.hls.values.words import random_words

TOGETHER = 20


def on_numpy(procedure, **arguments):
    with np.errstate(all="ignore"):
        return procedure(**arguments)


@pytest.mark.parametrize("first", tiered(range(0, 4000, TOGETHER), quick=2, full=6))
def test_affine_loops_after_each_transform(first, tmp_path):
    for seed in range(first, first + TOGETHER):
        procedure, parameters, inputs = random_loops(seed, tmp_path)
        unrolls = {name.removeprefix("unroll_"): by for name, by in parameters.items() if name != "bus"}
        forms, expected = forms_of(procedure, parameters["bus"], unrolls), on_numpy(procedure, **inputs)
        forms["maps"] = find_maps(forms["bound"])
        forms["tile"] = tile(forms["maps"], {"i": 4, "j": 3, "k": 5})
        assert [
            name for name, form in forms.items() if not same(interpret(form, inputs, {}), expected)
        ] == [], seed
        assert same(flow.model(flow.build(procedure, parameters), inputs).outputs, expected), seed


@pytest.mark.parametrize("first", tiered(range(0, 2000, TOGETHER), quick=1, full=3))
def test_loops_that_depend_on_data_after_each_transform(first, tmp_path):
    for seed in range(first, first + TOGETHER):
        procedure, rng = (
            loaded(program_source([seed]), tmp_path / "drawn.py").drawn,
            np.random.default_rng(seed),
        )
        inputs = {
            name: random_words(rng, type, type.dims) for name, type in procedure.types.items() if type.dims
        }
        arguments, forms = {"n": int(rng.integers(-16, 16)), "seed": seed}, forms_of(procedure)
        forms["maps"] = find_maps(forms["bound"])
        for name, form in forms.items():
            try:
                expected = on_numpy(procedure, **inputs, **arguments)
            except IndexError:
                with pytest.raises(Faulted):
                    interpret(form, inputs, arguments)
            else:
                assert same(interpret(form, inputs, arguments), expected), (seed, name)


@pytest.mark.parametrize("seed", tiered(range(400), quick=0, full=4))
def test_the_verilog_of_affine_loops(seed, tmp_path):
    procedure, parameters, inputs = random_loops(seed, tmp_path)
    result = flow.sim(flow.build(procedure, parameters), inputs, simulator="icarus", stall=0.3 * (seed % 2))
    assert (result.problems, result.checked_against) == ([], "reference")
