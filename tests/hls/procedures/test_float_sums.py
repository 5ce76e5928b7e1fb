import math
from fractions import Fraction

import numpy as np
import pytest
from pydantic import create_model

from tilewright import flow
from tilewright.hls import Float16, Float32, Float64, Platform, Unsigned
from tilewright.hls.backends.pipelined.float_sums import RunningSum, dot
from tilewright.hls.backends.pipelined.operators import operator_of
from tilewright.hls.backends.pipelined.ports import graph_of
from tilewright.hls.backends.pipelined.sharing import shared_uses
from tilewright.hls.builder.design import GraphDesign
from tilewright.hls.interface.design import Generator
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.interpreter import interpret
from tilewright.hls.values.ieee import from_bits, to_bits, value_dtype
from tilewright.hls.values.source import here

FORMATS = pytest.mark.parametrize("format", [Float16, Float32, Float64], ids=str)
XCUP = Platform("xcup", 250)


def awkward(rng, format, rows, terms):
    """Each row has exponents round a centre of its own. Some numbers are zeros, infinities, NaNs or subnormals."""
    shape, top = (rows, terms), 2 * format.bias
    centres = rng.choice([0, 3, format.bias // 2, format.bias, 3 * format.bias // 2, top], (rows, 1))
    spreads = rng.choice([0, 2, format.fraction, top], (rows, 1))
    exponents = np.clip(centres + rng.integers(-spreads, spreads + 1, shape), 0, top)
    fractions = rng.integers(0, 1 << format.fraction, shape)
    fractions &= -1 << rng.choice([0, 0, format.fraction - 2, format.fraction], (rows, 1))
    values = from_bits(exponents << format.fraction | fractions, format) * rng.choice([-1, 1], shape)
    odd = rng.choice([0.0, 0.0, -0.0, np.inf, -np.inf, np.nan], shape)
    return np.where(rng.random(shape) < 0.3 / terms, odd, values).astype(value_dtype(format))


def dot_of(format, products, summands=0):
    def number():
        return ex.variable("x", (0, 0), format)

    kinds = [True] * products + [False] * summands
    return dot([(number(), number() if both else None, ex.variable("counts", (0, 1))) for both in kinds])


def dots(format, a, b):
    operands = [each for x, y in zip(a.T, b.T, strict=True) for each in (x, y, 1)]
    return dot_of(format, a.shape[1]).op.compute(operands)


def hardware_of(node, operands):
    traced = operator_of(node.op, tuple(arg.type for arg in node.args), node.type.width, XCUP).traced
    words = {
        name: to_bits(each, type) for (name, type), each in zip(traced.inputs.items(), operands, strict=True)
    }
    return traced.evaluate(words, {})[0]["y"]


@FORMATS
@pytest.mark.parametrize(("products", "summands"), [(2, 0), (4, 1), (0, 3)])
def test_both_models_of_a_dot_give_the_bits_of_its_hardware(format, products, summands):
    rng, node, rows = np.random.default_rng(0), dot_of(format, products, summands), 3000
    a, b = (awkward(rng, format, rows, products + summands).T for _ in "ab")
    counts = rng.random(a.shape) < 0.9
    operands = [x for n in range(len(a)) for x in (a[n], *[b[n]] * (n < products), counts[n])]
    wanted = hardware_of(node, operands).tolist()
    assert to_bits(node.op.numpy(*operands), format).tolist() == wanted
    numbers = list(map(node.op.python, *(each.tolist() for each in operands)))
    assert to_bits(np.array(numbers), format).tolist() == wanted


@pytest.mark.parametrize(
    ("terms", "wanted"),
    [
        ([(3, 5, 1), (-7, 2, 1)], 1),
        ([(3, 5, 1), (-5, 3, 1)], 0),
        ([(1e38, 0, 1), (2.0**-100, 1.25, 1)], 1.25 * 2.0**-100),
        ([(math.nan, math.inf, 0), (2, 3, 1)], 6),
        ([(2.0**-149, 3, 1), (2.0**-140, 0.5, 1)], 259 * 2.0**-149),
        ([(2.0**127, 4, 1), (2.0**127, -3, 1)], 2.0**127),
        ([(2.0**127, 1, 1), (2.0**127, 1, 1)], math.inf),
        ([(math.inf, -2, 1), (2.0**127, 4, 1)], -math.inf),
        ([(math.inf, 0, 1), (1, 1, 1)], math.nan),
        ([(math.inf, 1, 1), (math.inf, -1, 1)], math.nan),
    ],
)
def test_a_dot_at_the_edges(terms, wanted):
    found = dot([(ex.const(a, Float32), ex.const(b, Float32), ex.const(counts)) for a, b, counts in terms])
    np.testing.assert_equal(found.value, wanted)


@pytest.mark.parametrize("terms", [2, 16, 64])
@pytest.mark.parametrize("spread", [0, 4])
def test_a_dot_is_closer_than_a_tree_of_float_adders_and_has_no_bias(terms, spread):
    rng = np.random.default_rng(terms)
    a, b = (rng.random((2, 5000, terms)) * np.exp(spread * rng.normal(size=(2, 5000, terms)))).astype(
        np.float32
    )
    products, tree = a.astype(float) * b, a * b
    while tree.shape[1] > 1:
        tree = tree[:, ::2] + tree[:, 1::2]
    exact = products.sum(axis=1)
    fused, plain = ((each - exact) / exact * 2**23 for each in (dots(Float32, a, b), tree[:, 0]))
    assert np.mean(fused**2) < np.mean(plain**2)
    assert abs(fused.mean()) < 0.1


def test_the_largest_float64_dot_fits_its_model():
    a = np.full((2, 64), np.nextafter(2, 0))
    assert dots(Float64, a, a) == pytest.approx(256, rel=1e-15)


def buffer(name, type, *shape, given=True):
    return form.Buffer(name, type, shape, here(), loaded_as=type if given else None)


def load(source, *subscripts):
    return form.Load(source, subscripts, here(), source.element())


def row_sums(format, rows, terms):
    x, y, total = (
        buffer("x", format, rows, terms),
        buffer("y", format, rows, given=False),
        RunningSum(format, terms, "s"),
    )
    outer, inner = form.counted("i", here(), rows), form.counted("j", here(), terms)
    inner.body = [term := load(x, outer.counter, inner.counter)]
    inner.first, inner.following = total.first, total.following(term.target)
    outer.body = [inner, form.Store(y, (outer.counter,), here(), total.result())]
    outer.ordering = form.Ordering.MAP
    return form.Program([outer], [x], {}, {"y": y})


def built(program, **platform):
    """The interpreter is its reference."""
    nodes = []

    def build(_, platform):
        node, graph = graph_of("sums", program, program, {}, platform, 64, here())
        nodes.append(node)
        return GraphDesign(name="sums", graph=graph, reference=lambda job: interpret(program, job.inputs, {}))

    return flow.build(Generator("sums", "Sums", create_model("Sums"), build), **platform), nodes[0]


@FORMATS
def test_a_running_sum_is_within_its_bound_of_the_exact_one(format):
    x = awkward(np.random.default_rng(1), format, 400, 8)
    x[0], x[1] = -0.0, np.finfo(x.dtype).max
    found = interpret(row_sums(format, *x.shape), {"x": x}, {})["y"]
    assert not np.signbit(found[0])
    for row, y in zip(x, found.tolist(), strict=True):
        alone = interpret(row_sums(format, 1, 8), {"x": row[None]}, {})["y"]
        np.testing.assert_equal(alone[0], y)
        if not np.isfinite(row).all():
            np.testing.assert_equal(y, sum(row[~np.isfinite(row)].tolist()))
            continue
        exact, last_place = sum(map(Fraction, row.tolist())), Fraction(1, 1 << format.fraction)
        if math.isinf(y):
            assert abs(exact) > np.finfo(x.dtype).max.item()
        else:
            assert (
                abs(Fraction(y) - exact)
                <= (abs(exact) / 2 + Fraction(abs(row).max().item()) / 4) * last_place
            )


@pytest.mark.parametrize(
    ("format", "target"),
    [
        (Float32, "xcup"),
        pytest.param(Float32, "ecp5", marks=pytest.mark.full),
        *(pytest.param(f, t, marks=pytest.mark.soak) for f in (Float16, Float64) for t in ("xcup", "ecp5")),
    ],
    ids=str,
)
def test_a_running_sum_takes_a_term_in_every_clock(format, target):
    x = awkward(np.random.default_rng(2), format, 40, 12)
    result = flow.sim(built(row_sums(format, *x.shape), target=target)[0], {"x": x}, simulator="icarus")
    assert (result.problems, result.checked_against) == ([], "reference")
    assert result.cycles < 1.5 * x.size


def row_dots(format, rows, steps):
    """Each step adds a dot product of two pairs to the accumulator."""
    x, y = buffer("x", format, rows, steps, 4), buffer("y", format, rows, given=False)
    outer, inner = form.counted("i", here(), rows), form.counted("j", here(), steps)
    inner.body = [load(x, outer.counter, inner.counter, ex.const(n)) for n in range(4)]
    a, b, c, d = (each.target for each in inner.body)
    total = RunningSum(format, steps, "s", term := dot([(a, b, ex.TRUE), (c, d, ex.TRUE)]))
    inner.first, inner.following = total.first, total.following(term)
    outer.body = [inner, form.Store(y, (outer.counter,), here(), total.result())]
    outer.ordering = form.Ordering.MAP
    return form.Program([outer], [x], {}, {"y": y})


@FORMATS
def test_a_running_sum_of_dots_is_within_its_bound_of_the_exact_one(format):
    x = awkward(np.random.default_rng(3), format, 400, 12).reshape(400, 3, 4)
    limits, last_place = np.finfo(x.dtype), Fraction(1, 1 << format.fraction)
    for row, y in zip(x, interpret(row_dots(format, 400, 3), {"x": x}, {})["y"].tolist(), strict=True):
        pairs = row.reshape(6, 2).tolist()
        if odd := [a * b for a, b in pairs if not (math.isfinite(a) and math.isfinite(b))]:
            np.testing.assert_equal(y, sum(odd))
            continue
        exact = sum(Fraction(a) * Fraction(b) for a, b in pairs)
        # A subnormal factor counts as the least normal number does.
        sizes = [[Fraction(max(abs(n), limits.tiny.item())) for n in pair] for pair in pairs if all(pair)]
        largest = max([a * b for a, b in sizes], default=0)
        bound = (abs(exact) / 2 + largest) * last_place + Fraction(limits.smallest_subnormal.item()) / 2
        assert abs(exact) + bound > limits.max.item() if math.isinf(y) else abs(Fraction(y) - exact) <= bound


@pytest.mark.full
def test_the_verilog_of_a_running_sum_of_dots_gives_the_models_bits():
    x = awkward(np.random.default_rng(4), Float32, 60, 12).reshape(60, 3, 4)
    result = flow.sim(built(row_dots(Float32, 60, 3))[0], {"x": x}, simulator="icarus")
    assert (result.problems, result.checked_against) == ([], "reference")


def test_dots_with_and_without_flags_share_an_operator():
    a, b = (buffer(name, Float32, 24, 3) for name in "ab")
    k, body, outputs = buffer("k", Unsigned(8), 24), [], {}
    for name in "yz":
        loop, outputs[name] = form.counted(f"i{name}", here(), 24), buffer(name, Float32, 24, given=False)
        xs, ys = ([load(each, loop.counter, ex.const(n)) for n in range(3)] for each in (a, b))
        mask = load(k, loop.counter)
        flags = [ex.and_(ex.shr(mask.target, n), 1) if name == "y" else ex.const(n < 2) for n in range(3)]
        total = dot([(x.target, y.target, flag) for x, y, flag in zip(xs, ys, flags, strict=True)])
        loop.body = [*xs, *ys, mask, form.Store(outputs[name], (loop.counter,), here(), total)]
        body.append(loop)
    accelerator, node = built(form.Program(body, [a, b, k], {}, outputs))
    assert [len(uses) for uses in shared_uses(node.compiled.plans)] == [2]
    rng = np.random.default_rng(3)
    inputs = {name: awkward(rng, Float32, 24, 3) for name in "ab"}
    result = flow.sim(accelerator, inputs, simulator="icarus", stall=0.2)
    assert (result.problems, result.checked_against) == ([], "reference")


def test_a_sum_whose_exponent_and_flags_are_constants_can_be_rounded():
    running = RunningSum(Float64, 8, "s")
    total = running.variables[0]
    op = running.result([total, ex.FALSE, ex.FALSE]).op
    traced = operator_of(op, (total.type, ex.FALSE, ex.FALSE), 64, Platform("xcup", 250)).traced
    words, _ = traced.evaluate({"a0": np.array([3 << 40], object)}, {})
    assert from_bits(np.asarray(words["y"], np.uint64), Float64).tolist() == [op.python(3 << 40, 0, 0)] != [0]
