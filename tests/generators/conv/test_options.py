"""Depthwise layers and TFLite's rounding, in `conv` and `bottleneck`, against TFLite Micro."""

import math

import numpy as np
import pytest
from tflite_models import NONE, RELU, RELU6, Model, micro

from tilewright import flow
from tilewright.errors import InputError
from tilewright.sim import Options, simulate_jobs

SMALL = {
    "macs": 8,
    "bus": 32,
    "max_kernel": 5,
    "max_size": 9,
    "max_channels": 20,
    "max_row": 256,
    "max_filter": 512,
}
BLOCK = {"macs": 40, "bus": 32, "channels": 10, "mid_channels": 12, "max_width": 7}


def fixed(ratio):
    fraction, exponent = math.frexp(ratio)
    return round(fraction * 2**31), exponent


def tensors_of(model, number, x_zero, suffix=""):
    """The inputs for one convolution of `model`, whose input's zero point is stored as `x_zero`."""
    operator = model.operators[number]
    x, w, bias = operator.inputs
    data = [model.buffers[model.tensors[n].buffer].data for n in (w, bias)]
    weights = data[0].view(np.int8).reshape(model.shape(w))
    weights = weights.transpose(
        (3, 0, 1, 2) if model.tensors[w].quantization.quantizedDimension else (0, 3, 1, 2)
    )
    steps = [
        model.scale(x) * s / model.scale(operator.outputs[0]) for s in model.tensors[w].quantization.scale
    ]
    multiplier, exponent = zip(*map(fixed, steps), strict=True)
    found = {"w": weights, "bias": data[1].view(np.int32) - x_zero * weights.sum(axis=(1, 2, 3), dtype=int)}
    found |= {"multiplier": np.array(multiplier), "exponent": np.array(exponent)}
    return {name + suffix: array for name, array in found.items()}


def passed(accelerator, jobs, **options):
    results = simulate_jobs(accelerator, jobs, Options(**options))
    assert [(result.passed, result.problems) for result in results] == [(True, [])] * len(jobs)
    return results


@pytest.mark.parametrize("depthwise", [True, pytest.param(False, marks=pytest.mark.full)])
def test_layers_equal_tflite_micro(depthwise):
    engine = flow.build("conv", SMALL | {"depthwise": depthwise, "rounding": "tflite"})
    jobs, expected = [], []
    cases = [((7, 5, 19), (3, 3), 1, RELU6), ((9, 8, 3), (5, 2), 2, NONE), ((1, 1, 1), (1, 1), 1, NONE)]
    for seed, (shape, kernel, stride, fused) in enumerate([*cases, ((6, 9, 16), (1, 3), 2, RELU)]):
        model = Model((1, *shape), seed)
        groups, outputs = ("depthwise", shape[2]) if depthwise else (1, 11)
        y = model.conv(model.x, outputs, kernel, (stride,) * 2, groups=groups, fused=fused, extreme=seed == 3)
        zero, x = model.zero(y), model.example()
        settings = {"stride": stride, "relu": 0, "pad_value": model.zero(model.x), "y_zero": zero}
        settings["y_min"] = -128 if fused == NONE else zero
        settings["y_max"] = min(zero + round(6 / model.scale(y)), 127) if fused == RELU6 else 127
        for n, sides in enumerate((("top", "bottom"), ("left", "right"))):
            total = max((model.shape(y)[n + 1] - 1) * stride + kernel[n] - shape[n], 0)
            settings |= {f"pad_{sides[0]}": total // 2, f"pad_{sides[1]}": total - total // 2}
        jobs.append(engine.design.job({"x": x} | tensors_of(model, 0, model.zero(model.x)), settings))
        expected.append(micro(model.content(), x))

    # Every exponent, with multipliers and sums small enough that many results lie inside the clamp, or on a tie.
    rng = np.random.default_rng(0)
    for exponents in np.array([*range(-36, 42), -128, 127]).reshape(-1, 20):
        bits = np.clip(32 - exponents, 0, 60)
        inputs = {
            "x": rng.integers(-9, 9, (8, 8, 20)),
            "w": np.zeros((20, 1 if depthwise else 20, 1, 1), int),
        }
        inputs["w"][:, 0] = 1
        inputs |= {"multiplier": rng.choice([-1, 1], 20) << np.minimum(bits, 30), "exponent": exponents}
        inputs["bias"] = rng.choice([-1, 1], 20) << np.maximum(bits - 32, 0)
        jobs.append(engine.design.job(inputs, {"relu": 0}))

    for result, y in zip(passed(engine, jobs, stall=0.4), expected, strict=False):
        assert np.array_equal(result.outputs["y"].ravel(), y)


@pytest.mark.full
@pytest.mark.parametrize(
    ("depthwise", "stride", "macs"), [(True, 1, 40), (True, 2, 300), (False, 2, 40), (True, 1, 16)]
)
def test_a_block_equals_tflite_micro(depthwise, stride, macs):
    block = flow.build(
        "bottleneck", BLOCK | {"depthwise": depthwise, "rounding": "tflite", "stride": stride, "macs": macs}
    )
    model = Model((1, 7, 5, 10), seed=stride)

    def rectified(y):
        model.tensors[y].quantization.zeroPoint = [-128]
        return y

    a = rectified(model.conv(model.x, 12, fused=RELU))
    b = rectified(
        model.conv(a, 12, (3, 3), (stride,) * 2, groups="depthwise" if depthwise else 1, fused=RELU)
    )
    c = model.conv(b, 10)
    skip = model.conv(model.x, 10, (1, 1), (2, 2)) if stride > 1 else model.x
    y, x = model.add(c, skip), model.example()

    inputs, zero = {"x": x}, model.zero(model.x)
    for number, suffix in enumerate(["1", "2", "3", "_skip"][: 2 + stride]):
        inputs |= tensors_of(model, number, zero * (number in (0, 3)), suffix)
    twice = 2 * max(model.scale(c), model.scale(skip))
    ratios = {
        "main": model.scale(c) / twice,
        "skip": model.scale(skip) / twice,
        "sum": twice / 2**20 / model.scale(y),
    }
    settings = {"main_zero": model.zero(c), "skip_zero": model.zero(skip), "y_zero": model.zero(y) + 128}
    for name, ratio in ratios.items():
        settings[f"{name}_multiplier"], settings[f"{name}_exponent"] = fixed(ratio)
    (result,) = passed(block, [block.design.job(inputs, settings)], stall=0.4)
    expected = micro(model.content(), x)
    assert np.array_equal(result.outputs["y"].ravel().astype(int) - 128, expected) and len(set(expected)) > 30


@pytest.mark.full
def test_a_depthwise_layer_keeps_the_array_busy():
    engine = flow.build("conv", {"depthwise": True})
    (result,) = passed(engine, [engine.design.job({}, {"height": 28, "width": 28, "in_channels": 192})])
    assert result.utilization > 0.8 and result.predicted_cycles == pytest.approx(result.cycles, rel=0.03)


def test_a_depthwise_engine_cannot_pack():
    with pytest.raises(InputError, match="leave pack out"):
        flow.build("conv", {"depthwise": True, "pack": True})
