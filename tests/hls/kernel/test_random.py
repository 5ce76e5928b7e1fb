"""Random kernels agree three ways: exact Python numbers, the model, and the simulated Verilog."""

import re
from fractions import Fraction

import pytest
from hypothesis import HealthCheck, given, seed, settings
from kernel_bench import Case, full_range, simulate
from random_kernels import as_kernel, exact, programs
from tiers import tiered

from tilewright.errors import CompileError
from tilewright.hls.kernel import Static, compile_kernel
from tilewright.hls.values.platform import Platform

BEATS = 48
BATCH = 10


def real(outputs, types):
    return [[int(word) / Fraction(2) ** type.frac for word in outputs[name]] for name, type in types.items()]


def compiled(program, traced):
    """The pipeline for a clock up to the one that the compiler names as the fastest."""
    options = {"lanes": program.lanes, "channels": program.channels, "multipliers": program.multipliers}
    options["ii"] = program.ii
    with pytest.raises(CompileError) as refusal:
        compile_kernel(traced, Platform(program.target, 5000), **options)
    fastest = int(re.search(r"fastest possible clock is (\d+) MHz", str(refusal.value))[1])
    return compile_kernel(traced, Platform(program.target, fastest * (0.2 + 0.8 * program.speed)), **options)


def check(count, first_seed, narrow=False):
    prepared = []

    @seed(first_seed)
    @settings(max_examples=count, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(programs(narrow))
    def model_is_exact(program):
        a, b, r = program.types
        traced = as_kernel(program).trace({"a": a, "b": b, "r": Static(r)})
        tokens = BEATS * program.lanes
        inputs = {"a": full_range(a, tokens, program.seed), "b": full_range(b, tokens, program.seed + 1)}
        statics = {"r": int(full_range(r, 1, program.seed + 2)[0])}
        columns = [*inputs.values(), [statics["r"]] * tokens]
        outputs, _ = traced.evaluate(inputs, statics, channels=program.channels)
        assert real(outputs, traced.outputs) == exact(program, columns)

        cleared = BEATS - 1 - program.seed % 16
        cut = (cleared + 1) * program.lanes
        before, after = (
            exact(program, [c[part] for c in columns]) for part in (slice(cut), slice(cut, None))
        )
        expected = [first + second for first, second in zip(before, after, strict=True)]
        prepared.append((program, Case(compiled(program, traced), inputs, statics, (cleared,)), expected))

    model_is_exact()
    assert len(prepared) == count
    for start in range(0, count, BATCH):
        batch = prepared[start : start + BATCH]
        for (program, case, expected), outputs in zip(batch, simulate([c for _, c, _ in batch]), strict=True):
            assert real(outputs, case.pipeline.traced.outputs) == expected, program


@pytest.mark.parametrize("first_seed", tiered([0, 1], quick=1, full=1))
def test_quick_set(first_seed):
    check(50, first_seed)


@pytest.mark.soak
@pytest.mark.parametrize("first_seed", range(100, 120))
def test_two_thousand(first_seed):
    check(100, first_seed)


@pytest.mark.parametrize("first_seed", tiered(range(200, 210), full=1))
def test_a_thousand_narrow(first_seed):
    check(100, first_seed, narrow=True)
