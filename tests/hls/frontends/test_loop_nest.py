import inspect
import math
import random
import re

import numpy as np
import pytest
from tiers import tiered

from tilewright import flow
from tilewright.errors import CompileError
from tilewright.hls import Index, Register, Signed, Unsigned, delay, design, loop_nest, reduce, register
from tilewright.sim import Options, simulate_jobs

MAPS = [lambda a, b: a * b, lambda a, b: abs(a - b), lambda a, b: a + 2 * b - 300, lambda a, b: a ^ b]
QUICK = 4


def random_nest(seed):
    """A generator and a few sizes for it. The reference spells the formula out with NumPy's broadcasting."""
    rng = random.Random(seed)
    outputs, reduced = list("ijl"[: rng.choice([1, 2, 2, 3])]), list("kr"[: rng.choice([0, 1, 1, 1, 2])])
    names, op, mapped = outputs + reduced, rng.choice(["sum", "sum", "max", "min"]), rng.choice(MAPS)
    subscripts = {"a": rng.sample(names, rng.randint(1, min(3, len(names))))}
    subscripts["b"] = rng.sample(names, rng.randint(1, min(2, len(names))))
    subscripts["c"] = rng.sample(outputs, 1)
    offsets = {name: [rng.choice([0, 0, 0, 1, 3]) for _ in indices] for name, indices in subscripts.items()}

    # A second index in a subscript, and a second access beside the first.
    extra = {
        name: [(rng.choice(names), rng.choice([0, 0, 0, 1, 2])) for _ in subscripts[name]] for name in "ab"
    }
    extra["c"], beside = [(outputs[0], 0)], rng.choice([0, 0, 1, 2])

    def elements(tensors, at):
        def element(t, shift=0):
            places = zip(subscripts[t], offsets[t], extra[t], strict=True)
            return tensors[t][
                tuple(at[i] + n + factor * at[other] + shift for i, n, (other, factor) in places)
            ]

        return element("a") - element("a", beside) * bool(beside) * 2, element("b"), element("c")

    def formula(**given):
        a, b, c = elements(given, given)
        return (
            reduce(mapped(a, b), tuple(given[i] for i in reduced), op=op) if reduced else mapped(a, b)
        ) - c

    def reference(a, b, c, i, j=1, l=1, k=1, r=1):  # noqa: E741
        sizes = {"i": i, "j": j, "l": l, "k": k, "r": r}
        grid = dict(zip(names, np.indices([sizes[name] for name in names]), strict=True))
        a, b, c = elements({"a": a, "b": b, "c": c}, grid)
        axes = tuple(range(len(outputs), len(names)))
        return getattr(np, op)(mapped(a, b), axis=axes) - c.max(axis=axes)

    types = {name: rng.choice([Signed(8), Unsigned(8), Signed(16)]) for name in "abc"}
    arguments = types | dict.fromkeys(names, Index(most=40))
    formula.__signature__ = inspect.Signature(
        [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind)
            for name, kind in arguments.items()
        ]
    )
    tile = {name: rng.choice([1, 3, 4, 8, 40]) for name in names}
    unroll = {name: rng.choice([2, 3, 4]) for name in rng.sample(names, min(len(names), 2))}
    longest = math.ceil(400 ** (1 / len(names))) + 2
    sizes = [
        dict.fromkeys(names, 1),
        *({name: rng.randint(1, min(longest, 40)) for name in names} for _ in range(2)),
    ]
    return loop_nest(tile=tile, unroll=unroll, bus=rng.choice([64, 64, 128]), reference=reference)(
        formula
    ), sizes


@pytest.mark.parametrize("seed", tiered(range(60), quick=QUICK, full=4))
def test_random_nests_match_numpy(seed):
    generator, sizes = random_nest(seed)
    accelerator = flow.build(generator)
    jobs = [accelerator.design.job({}, size, seed=seed) for size in sizes]
    results = simulate_jobs(accelerator, jobs, Options(simulator="icarus", stall=0.3, seed=seed))
    assert [(result.passed, result.problems) for result in results] == [(True, [])] * len(jobs)


def test_a_register_that_goes_unused_reaches_the_reference_as_its_default():
    plain, array = Register("step", 0, 9, 3), register("step", Signed(8)[2], [1, 2])

    @loop_nest(reference=lambda x, step: x + step)
    def nested(x: Signed(8), i: Index, step=plain):
        return x[i] + 3

    @design(reference=lambda x, step: x + step.sum())
    def streamed(x: Signed(8), step=array):
        return x + 3

    for each in (nested, streamed):
        assert flow.sim(each, simulator="icarus").passed


def test_one_tensor_read_by_two_indices_with_fractions():
    @loop_nest(unroll={"k": 2}, reference=lambda x: x @ x.T)
    def gram(x: Signed(8, 7), i: Index("n"), j: Index("n"), k: Index(3)):
        return reduce(x[i, k] * x[j, k], k)

    assert flow.build(gram).design.outputs[0].type == Signed(32, 14)
    assert flow.sim(gram, {"x": np.linspace(-1, 0.9, 15).reshape(5, 3)}, simulator="icarus").passed


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda x, i, j: x[i * j], "must be a sum of a constant and indices"),
        (lambda x, i, j: x[i + 9 - j], "Only an index of a fixed size can run backwards."),
        (lambda x, i, j: x[i - 1, j], "Add 1 to each offset."),
        (lambda x, i, j: x[i, j] + x[i], "x has 2 subscripts elsewhere"),
        (lambda x, i, j: x[x[i, j], j], "must be a sum of a constant and indices"),
        (lambda x, i, j: x[i, j] + x[j, i], 'as in j: Index("n")'),
        (lambda x, i, j: reduce(x[i, j], j) + x[i, j], "Move this inside reduce()."),
        (lambda x, i, j: reduce(reduce(x[i, j], j), i), "cannot hold another"),
        (lambda x, i, j: reduce(x[i, j], j) + reduce(x[i, j], i), "must run over the same indices"),
        (lambda x, i, j: delay(x[i, j]), "Write x[i + 1] for a neighbour."),
        (lambda x, i, j: x[i, j] ** 5, "in memory they need 8, 16, 32, 64 bits"),
    ],
)
def test_what_is_not_supported_is_refused_at_the_users_line(formula, message):
    @loop_nest()
    def mistaken(x: Signed(16), i: Index, j: Index):
        return formula(x, i, j)

    with pytest.raises(CompileError, match=re.escape(message)) as refusal:
        flow.build(mistaken)
    assert str(refusal.value).startswith(f"test_loop_nest.py:{formula.__code__.co_firstlineno}:")
