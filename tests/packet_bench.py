"""Runs a function on streams as a design, and holds its Verilog to values worked out by the test."""

import numpy as np

from tilewright import flow
from tilewright.hls import Platform, Signed, source, stream_design
from tilewright.hls.symbolic import by_name
from tilewright.soc import Accelerator

WORD = Signed(12)


def built(function, type=WORD, *, inputs="x", platform=None, ii=1, **port):
    streams = [source(name, type, **port) for name in inputs]
    outputs = by_name(function(*streams))
    return Accelerator(stream_design("dut", outputs, platform or Platform(), inputs=streams, ii=ii))


def words(*shape, seed=0, bits=12):
    return np.random.default_rng(seed).integers(-(1 << bits - 1), 1 << bits - 1, shape)


def check(accelerator, x, expected, settings=None, *, stall=0.3, simulator="icarus"):
    """`x` and `expected` are the arrays of `x` and `y`, or dicts of several."""
    inputs, outputs = (
        each if isinstance(each, dict) else {name: each} for name, each in (("x", x), ("y", expected))
    )
    result = flow.sim(accelerator, inputs, settings, simulator=simulator, stall=stall)
    assert (result.passed, result.problems) == (True, [])
    for name, array in outputs.items():
        assert result.outputs[name].tolist() == np.asarray(array).tolist()
    return result
