import math
from fractions import Fraction

import numpy as np
import pytest
import softfloatpy
from float_cases import directed, flushed, nearest, same, values
from tiers import tiered

from tilewright import flow
from tilewright.errors import CompileError, InputError
from tilewright.hls import (
    BFloat16,
    Complex,
    Float,
    Float16,
    Float32,
    Float64,
    Index,
    Register,
    Signed,
    Unsigned,
    cast,
    design,
    fma,
    kernel,
    lookup,
    loop_nest,
    maximum,
    minimum,
    reduce,
    register,
)
from tilewright.hls.kernel import reinterpret
from tilewright.hls.library import elementary

full = pytest.mark.full
WORD = Signed(12, 3)


def operators(type, others):
    """Every operator, on ports of raw bits, so that NaNs of any payload get in."""

    @kernel
    def every(x: Unsigned(type.width)[3]):
        a, b, c = reinterpret(x, type)
        results = {"add": a + b, "subtract": a - b, "multiply": a * b, "divide": a / b, "sqrt": np.sqrt(a)}
        results |= {
            "fma": fma(a, b, c),
            "absolute": abs(a),
            "minimum": minimum(a, b),
            "maximum": maximum(a, b),
        }
        results |= {
            "less": a < b,
            "less_equal": a <= b,
            "equal": a == b,
            "not_equal": a != b,
            "greater": a > b,
        }
        results |= {"fixed": cast(a, WORD), "floated": cast(cast(x[0], Signed(type.width)), type)}
        return results | {f"as{n}": cast(a, other) for n, other in enumerate(others)}

    return every


def fused(words, type):
    if name := {Float16: "Float16", Float32: "Float32", Float64: "Float64"}.get(
        Float(type.exponent, type.fraction)
    ):
        kind, size = getattr(softfloatpy, name), type.width // 8
        cleared = [w if type.subnormals else np.where(w & type.infinity, w, w & type.sign_bit) for w in words]
        operands = zip(
            *([kind.from_bytes(w.to_bytes(size)) for w in each.tolist()] for each in cleared), strict=True
        )
        return np.array([kind.mul_add(*each).to_float() for each in operands])
    a, b, c = (values(each, type) for each in words)
    exact = [
        (math.isfinite(rough) and Fraction(x) * Fraction(y) + Fraction(z)) or rough
        for x, y, z, rough in zip(a, b, c, a * b + c, strict=True)
    ]
    return np.array([nearest(each, type) for each in exact])


def to_format(array, type):
    """Rounding a float64 result again is exact for formats under half as precise."""
    if native := {(5, 10): np.float16, (8, 23): np.float32, (11, 52): np.float64}.get(
        (type.exponent, type.fraction)
    ):
        return flushed(array.astype(native).astype(float), type)
    distinct, places = np.unique(array.astype(float).view(np.int64), return_inverse=True)
    return flushed(np.array([nearest(each, type) for each in distinct.view(float)])[places], type)


def check(type, words, simulator):
    others = [Float16, BFloat16, Float32, Float64]
    result = flow.sim(operators(type, others), {"x": np.stack(words, axis=1)}, simulator=simulator)
    assert result.passed, (result.problems, [[hex(w[e.index[0]]) for w in words] for e in result.examples])
    a, b = values(words[0], type), values(words[1], type)
    with np.errstate(all="ignore"):
        wanted = {
            name: to_format(getattr(np, name)(a, b), type)
            for name in ("add", "subtract", "multiply", "divide")
        }
        wanted |= {
            "sqrt": to_format(np.sqrt(a), type),
            "fma": flushed(fused(words, type), type),
            "absolute": abs(a),
        }
        zeros = (a == 0) & (b == 0)
        wanted["minimum"] = np.where(zeros, -(-a - b), np.minimum(a, b))
        wanted["maximum"] = np.where(zeros, a + b, np.maximum(a, b))
        wanted |= {
            name: getattr(np, name)(a, b) for name in ("less", "less_equal", "equal", "not_equal", "greater")
        }
        wanted["fixed"] = np.clip(np.rint(np.nan_to_num(a) * 8), WORD.low, WORD.high) + 0.0
        signed = words[0].view(f"i{words[0].itemsize}")
        wanted["floated"] = to_format(signed.astype(float), type)
        wanted |= {f"as{n}": to_format(a, other) for n, other in enumerate(others)}
    for name, expected in wanted.items():
        with np.errstate(invalid="ignore"):
            actual = result.outputs[name].astype(float)
        actual = flushed(actual, type) if name in ("absolute", "minimum", "maximum") else actual
        wrong = np.flatnonzero(~same(actual, expected.astype(float)))[:3]
        assert not len(wrong), (name, [hex(w[wrong[0]]) for w in words], actual[wrong], expected[wrong])


@pytest.mark.parametrize(
    "type",
    [
        Float(4, 3),
        pytest.param(Float(4, 3, subnormals=False), marks=full),
        pytest.param(Float(2, 5), marks=full),
    ],
    ids=str,
)
def test_all_operand_pairs_of_an_8_bit_format(type):
    a, b = np.indices((256, 256), np.uint8).reshape(2, -1)
    check(type, [a, b, directed(type, len(a), np.random.default_rng(0))[2]], "verilator")


@pytest.mark.parametrize(
    "type", [Float32, *(pytest.param(type, marks=full) for type in (Float16, Float64))], ids=str
)
def test_directed_cases(type):
    check(type, directed(type, 1000, np.random.default_rng(1)), "icarus")


@pytest.mark.parametrize(
    "type", tiered([Float32, Float16, BFloat16, Float(8, 23, subnormals=False), Float64], full=2), ids=str
)
def test_a_million_cases(type):
    check(type, directed(type, 1_000_000, np.random.default_rng(2)), "verilator")


@pytest.mark.parametrize("type", [Float16, BFloat16, Float32, Float64], ids=str)
@pytest.mark.parametrize("name", ["exp", "log", "sin", "cos", "tanh"])
def test_the_library_is_within_one_ulp(name, type):
    rng = np.random.default_rng(3)
    with np.errstate(all="ignore"):
        near = [rng.normal(size=300) * 4, 1 + rng.normal(size=100) / 999, np.pi / 2 * np.arange(100)]
        x = np.concatenate([values(directed(type, 500, rng)[0], type), to_format(np.concatenate(near), type)])
        y = flow.model(on(getattr(elementary, name), type), {"x": x}).outputs["y"].astype(np.longdouble)
        exact = getattr(np, name)(x.astype(np.longdouble))
        ulp = 2.0 ** (np.maximum(np.floor(np.log2(np.abs(exact))), 1 - type.bias) - type.fraction)
        assert (same(y, to_format(exact.astype(float), type)) | (np.abs(y - exact) < ulp)).all()


@pytest.mark.parametrize(
    "type", [Float(2, 5), Float(4, 3, subnormals=False), pytest.param(Float16, marks=full)], ids=str
)
@pytest.mark.parametrize("name", ["exp", "log", "tanh"])
def test_the_library_is_within_one_ulp_at_every_value_of_a_small_format(name, type):
    x = values(np.arange(1 << type.width), type)
    y = flow.model(on(getattr(elementary, name), type), {"x": x}).outputs["y"].astype(float)
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x)
        ulp = 2.0 ** (np.maximum(np.floor(np.log2(np.abs(exact))), 1 - type.bias) - type.fraction)
        assert (same(y, to_format(exact, type)) | (np.abs(y - exact) < ulp)).all()


def test_a_product_with_a_power_of_two_is_exact_at_every_value_and_needs_no_multiplier():
    x, factors = np.arange(1 << 16, dtype=np.uint16).view(np.float16), (16, 2, 1, -0.5, 2**-7, -(2**-24))
    for factor in factors:
        design = flow.build(on(lambda x, factor=factor: x * factor, Float16))
        with np.errstate(all="ignore"):
            assert same(flow.model(design, {"x": x}).outputs["y"], x * np.float16(factor)).all()
        assert not design.design.estimate()["dsps"]


def test_a_sum_that_cancels_is_zero_at_every_exponent():
    x = np.ldexp(1.25, np.arange(-149, 128))
    result = flow.sim(on(lambda x: x - abs(x), Float32), {"x": x}, simulator="icarus")
    assert result.outputs["y"].tolist() == [0] * len(x)


def on(function, type):
    @kernel
    def applied(x: type):
        return function(x)

    return applied


@pytest.mark.parametrize("name", ["exp", "log", "sin", "tanh"])
def test_the_librarys_verilog(name):
    x = values(directed(Float16, 200, np.random.default_rng(4))[0], Float16)
    assert flow.sim(on(getattr(elementary, name), Float16), {"x": x}, simulator="icarus").passed


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 0.1 * x + 3,
        lambda x: np.float64(0.1) * x,
        lambda x: np.float16(0.1) * x,
        lambda x: 1 / x - x / 4,
        lambda x: sum([x, -x, x * x]),
        lambda x: x**2 + (x > 0),
        lambda x: np.reciprocal(x) * np.isfinite(x) + np.signbit(x) - np.isinf(x) + np.isnan(x - x),
        lambda x: np.where(x > 1, x, 0.25),
    ],
)
def test_numbers_mix_with_floats_as_in_numpy(function):
    x = np.array([0.3, -7.25, 1e-3, 0.0, -0.0, np.inf, 12345.678], np.float32)
    with np.errstate(all="ignore"):
        expected = function(x)
    actual = flow.model(on(function, Float32), {"x": x}).outputs["y"]
    assert actual.dtype == expected.dtype
    assert same(actual, expected).all()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x & 1, "no bit operations"),
        (lambda x: x**3, "Write the products out"),
        (lambda x: x + cast(x, WORD), r"Write cast\(value, Float16\)"),
        (lambda x: x + cast(x, BFloat16), "neither holds the other"),
        (lambda x: cast(x, Float32, "floor"), "rounds to nearest even"),
        (lambda x: lookup([1, 2], x), "must be whole"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(CompileError, match=message):
        flow.build(on(function, Float16))


def test_an_input_too_large_for_its_format_is_refused():
    with pytest.raises(InputError, match="too large for Float16"):
        flow.model(on(abs, Float16), {"x": [1e6]})


@pytest.mark.parametrize("dma", [False, True])
def test_complex_ports_registers_and_tables(dma):
    table, gain = np.array([0.5, -1.5], np.float16), register("gain", Float16, 1.5)

    @kernel
    def turned(x: Complex[Float16], gain=gain):
        return x * gain + lookup(table, x.real > 0)

    x = np.array([1 + 2j, -0.25 + 7j, 3e-5 - 1j])
    result = flow.sim(flow.build(turned, dma=dma), {"x": x}, {"gain": 3}, simulator="icarus")
    parts = np.stack([x.real, x.imag], axis=-1).astype(np.float16) * np.float16(3)
    parts[:, 0] += table[(x.real > 0) * 1]
    assert result.passed
    assert result.outputs["y"].reshape(-1, 2).tolist() == parts.tolist()


def in_pairs(terms):
    half = 1 << (len(terms) - 1).bit_length() >> 1
    return in_pairs(terms[:half]) + in_pairs(terms[half:]) if half else terms[0]


@pytest.mark.parametrize(("op", "fold"), [("sum", in_pairs), ("max", np.max)])
def test_reduce_takes_a_term_a_clock_in_its_stated_order(op, fold):
    @design
    def totals(x: Float16):
        return reduce(x, Register("count", 1, 16, 5), op=op)

    x, built = np.random.default_rng(5).normal(size=103).astype(np.float16), flow.build(totals)
    for count, stall in [(1, 0), (11, 0), (7, 0.4)]:
        result = flow.sim(built, {"x": x}, {"count": count}, simulator="icarus", stall=stall)
        assert result.passed
        assert result.outputs["y"].tolist() == [fold(x[n : n + count]) for n in range(0, len(x), count)]
        assert stall or result.cycles < len(x) + 60


@pytest.mark.parametrize("rows", [1, 5])
def test_a_loop_nest_adds_pairs_within_a_tile_and_then_the_tiles_in_order(rows):
    @loop_nest(tile={"i": 4, "k": 8}, unroll={"k": 2})
    def matvec(a: Float16, x: Float16, i: Index, k: Index):
        return reduce(a[i, k] * x[k], k)

    a, x = (np.random.default_rng(6).normal(size=shape).astype(np.float16) for shape in [(rows, 29), 29])
    result = flow.sim(matvec, {"a": a, "x": x}, simulator="icarus", stall=0.2)
    assert result.passed
    assert (
        result.outputs["y"].tolist() == sum(in_pairs((a * x).T[n : n + 8]) for n in range(0, 29, 8)).tolist()
    )
