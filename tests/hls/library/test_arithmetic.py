import math
from fractions import Fraction

import numpy as np
import pytest
from kernel_bench import Case, full_range, simulate

from tilewright.hls import Platform, Signed, Unsigned
from tilewright.hls.kernel import compile_kernel
from tilewright.hls.library.arithmetic import atan2, cos_sin, divide, sqrt


def every(type):
    return np.arange(type.low, type.high + 1)


def run(kernel, arguments, inputs):
    """The model's output, once the Verilog has given the same for a sample of the inputs."""
    traced = kernel.trace(arguments)
    outputs, clips = traced.evaluate(inputs, {})
    assert clips == ()
    some = np.random.default_rng(0).choice(len(outputs["y"]), 60)
    (seen,) = simulate(
        [Case(compile_kernel(traced, Platform()), {name: a[some] for name, a in inputs.items()})]
    )
    assert np.array_equal(seen["y"], outputs["y"][some])
    return outputs["y"] / 2.0 ** traced.outputs["y"].frac


@pytest.mark.parametrize(
    ("top", "bottom", "type"),
    [
        (Signed(8, 3), Signed(7, 5), Signed(9, 2)),
        (Unsigned(8), Unsigned(6), Unsigned(12, 4)),
        (Signed(9, 6), Unsigned(5), Signed(3, 1)),
    ],
)
def test_every_quotient_is_rounded_toward_zero_or_saturated(top, bottom, type):
    a, b = (grid.ravel() for grid in np.meshgrid(every(top), every(bottom)))
    scale = Fraction(2) ** (type.frac - top.frac + bottom.frac)
    exact = [
        math.trunc(Fraction(int(n), int(d)) * scale) if d else math.copysign(1e9, n)
        for n, d in zip(a, b, strict=True)
    ]
    quotients = run(divide, {"a": top, "b": bottom, "width": type.width, "frac": type.frac}, {"a": a, "b": b})
    assert np.array_equal(quotients * 2**type.frac, np.clip(exact, type.low, type.high))


@pytest.mark.parametrize(("type", "frac"), [(Unsigned(15), 0), (Signed(12, 5), 6), (Unsigned(12, 9), 2)])
def test_every_root_is_rounded_down(type, frac):
    x = every(type)
    exact = [math.isqrt(max(int(word), 0) << 2 * frac >> type.frac) for word in x]
    assert np.array_equal(run(sqrt, {"x": type, "frac": frac}, {"x": x}) * 2**frac, exact)


@pytest.mark.parametrize(
    ("type", "bits"), [(Unsigned(16, 16), 16), (Signed(14, 12), 9), (Unsigned(17, 17), 24)]
)
def test_cosine_and_sine_are_within_one_step(type, bits):
    turns = every(type)
    parts = run(cos_sin, {"turns": type, "bits": bits}, {"turns": turns})
    exact = np.exp(2j * np.pi * turns / 2**type.frac)
    assert np.abs(parts - np.stack([exact.real, exact.imag], -1)).max() < 2.0 ** (2 - bits)


@pytest.mark.parametrize(("type", "bits"), [(Signed(16, 15), 16), (Signed(9), 12), (Signed(30, 3), 8)])
def test_the_angle_is_within_one_step(type, bits):
    quieter = np.arange(20_000) % 9
    x, y = (full_range(type, 20_000, seed).astype(np.int64) >> quieter for seed in (0, 1))
    turns = run(atan2, {"y": type, "x": type, "bits": bits}, {"y": y, "x": x})
    error = (turns - np.arctan2(y, x) / math.tau + 0.5) % 1 - 0.5
    assert np.abs(error[np.hypot(x, y) >= 2 ** (type.width - 8)]).max() < 2.0**-bits
