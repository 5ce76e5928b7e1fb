"""What the optimisations save, as the report and the Verilog show it."""

import json
import re

import numpy as np
import pytest
from kernel_bench import Case, full_range, simulate
from tiers import tiered

from tilewright import toolchain
from tilewright.hdl.verilog import to_verilog
from tilewright.hls.kernel import Static, cast, compile_kernel, delay, dot, kernel, lookup
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.types import Signed, Unsigned

WORD = Signed(16)
ECP5 = Platform("ecp5", 100)


def compiled(function, types, platform=ECP5, **options):
    traced = kernel(function).trace(dict(zip(function.__code__.co_varnames, types, strict=False)))
    return compile_kernel(traced, platform, **options)


def operators(*arguments, **options):
    return compiled(*arguments, **options).report()["operators"]


@kernel(shared=True)
def dot32(a, b):
    return cast(a @ b, Signed(32))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a, b: (a + b) - a + 0 * b, {}),
        (lambda a, b: (a * b, b * a), {"multiply": 1}),
        (lambda a, b: cast(a + b, Signed(17), overflow="saturate"), {"add": 1}),
        (lambda a, b: cast(a + b, WORD, overflow="saturate"), {"add": 1, "saturate": 1}),
        (lambda a, b: cast(a + (a * b << 16), WORD), {}),
        (lambda a, b: (a << 4) + 9, {}),
        (lambda a, b: 255 * a, {"add": 1}),
        (lambda a, b: 45 * a - 45 * b, {"add": 3}),
        (lambda a, b: (5 * a, 21 * a, 85 * a), {"add": 3}),
    ],
    ids=["folding", "common", "needless", "needed", "dead", "wires", "digits", "pre-addition", "shared"],
)
def test_operators(function, expected):
    assert operators(function, [WORD, WORD]) == expected


def test_sums_that_lose_their_dead_terms_stay_apart():
    # -7 a is a - 8 a in 3 bits, and -31 a is a - 32 a in 5. Trimming leaves `a` of both.
    pipeline = compiled(lambda a: (-7 * a, -31 * a), [Signed(1)], multipliers="logic")
    (outputs,) = simulate([Case(pipeline, {"a": np.array([0, -1])})])
    assert [outputs[name].tolist() for name in ("y0", "y1")] == [[0, 7], [0, 31]]


def test_operands_that_share_a_coefficient_share_a_dsp():
    found = operators(lambda x: x @ [1234, -1234, 1234], [WORD[3]], multipliers="dsp")
    assert found == {"add": 2, "multiply": 1}


def test_the_least_latency_is_one():
    assert json.dumps(compiled(lambda a: a, [WORD]).report()["latency"]) == "1"


def test_sums_are_balanced():
    pipeline = compiled(lambda x: sum(x), [WORD[64]], Platform("ecp5", 250))
    assert (pipeline.latency, pipeline.report()["operators"]) == (6, {"add": 63})


def test_a_shared_difference_takes_the_sign_that_needs_no_negation():
    def function(a, b, c):
        difference = a - b
        return -difference - c, c - difference

    case = Case(compiled(function, [WORD] * 3), {n: full_range(WORD, 30, ord(n)) for n in "abc"})
    assert case.pipeline.report()["operators"] == {"add": 3}
    expected = function(*(case.inputs[name].astype(int) for name in "abc"))
    assert [list(words) for words in simulate([case])[0].values()] == [list(words) for words in expected]


def test_history_that_crosses_many_lanes_is_given_time_for_its_wires():
    def latency(lanes, channels=1):
        options = {"platform": Platform("ecp5", 160), "lanes": lanes, "channels": channels}
        return compiled(lambda x: x + delay(x) + delay(x, 2) + delay(x, 3), [WORD], **options).latency

    assert (latency(2), latency(8), latency(8, channels=8)) == (1, 2, 1)


def test_a_sum_that_many_lanes_share_is_given_that_time_too():
    def function(x):
        total = (x + delay(x)).bits(0, 16)
        return sum(delay(total, n) ^ n for n in range(8))

    pipeline = compiled(function, [WORD], platform=Platform("ecp5", 160), lanes=8)
    gates = [cell for cell in pipeline.schedule.cells if cell.node and cell.op.label == "xor"]
    assert max(cell.timing.delay for cell in gates) == 2.5 * pipeline.target.lut


def test_a_small_kernel_chains_more_in_a_slow_stage_than_a_large_one():
    def function(a, b):
        for _ in range(12):
            a = (a + b).bits(0, 16) ^ b.bits(0, 16)
        return a

    def latency(clock, lanes):
        return compiled(function, [WORD, WORD], platform=Platform("ecp5", clock), lanes=lanes).latency

    assert (latency(100, 1), latency(100, 16)) == (4, 6)
    assert latency(125, 1) == latency(125, 16)


@pytest.mark.parametrize("sign", [1, -1])
def test_of_the_low_bits_that_nothing_reads_only_the_carry_is_found(sign):
    def function(a, b):
        return (a + 2 * sign * b).bits(12, 17)

    a, b = full_range(WORD, 200).astype(int), full_range(WORD, 200, 1).astype(int)
    case = Case(compiled(function, [WORD] * 2, Platform()), {"a": a, "b": b})
    assert (" > " if sign > 0 else " >= ") in to_verilog(case.pipeline.datapath(), "k")
    assert list(simulate([case])[0]["y"]) == list((a + 2 * sign * b) >> 12 & 31)


def test_long_sums_use_counters_where_the_target_has_room_for_them():
    counted, plain = (compiled(lambda x: sum(x), [WORD[9]], on).report() for on in (Platform(), ECP5))
    assert (counted["operators"], plain["operators"]) == ({"count_add": 5}, {"add": 8})
    assert counted["estimate"]["luts"] < 0.7 * plain["estimate"]["luts"]


def _random_sums(seed):
    """Sums of shifted terms of either sign and of many widths, whole and cut to their low bits."""
    rng = np.random.default_rng(seed)
    types = [(Signed, Unsigned)[rng.integers(2)](int(rng.integers(2, 20))) for _ in range(4)]
    factors = rng.choice([1, 1, 1, -1, 2, -4, 64, 45, -11585], (3, 12)).tolist()
    offset, kept = int(rng.integers(-3000, 3000)), Signed(int(rng.integers(4, 24)))

    def function(a, b, c, d):
        x = [*a, *b, *c, *d]
        return dot(factors[0], x), dot(factors[1], x) + offset, cast(dot(factors[2], x) - offset, kept)

    pipeline = compiled(function, [type[3] for type in types], Platform("xcup", 400), multipliers="logic")
    return Case(
        pipeline,
        {name: full_range(t[3], 40, n) for n, (name, t) in enumerate(zip("abcd", types, strict=True))},
    )


@pytest.mark.parametrize("seeds", tiered([range(1), range(1, 6), range(6, 60)], quick=1, full=1))
def test_counters_add_exactly(seeds):
    for case in map(_random_sums, seeds):
        expected, _ = case.pipeline.traced.evaluate(case.inputs, {})
        assert case.pipeline.report()["operators"]["count_add"] > 2
        for name, words in simulate([case])[0].items():
            assert list(words) == list(expected[name])


@pytest.mark.parametrize(("multipliers", "products"), [("auto", 1), ("dsp", 2), ("logic", 0)])
def test_multipliers(multipliers, products):
    found = operators(lambda a, b: (a * b, 1000 * a), [WORD, WORD], multipliers=multipliers)
    assert found.get("multiply", 0) == products


@pytest.mark.parametrize(("target", "products"), [("xcup", 1), ("xc7", 2), ("ecp5", 2)])
def test_products_are_cut_to_the_dsp(target, products):
    assert (
        operators(lambda a, b: a * b, [Signed(18), Signed(27)], Platform(target, 100))["multiply"] == products
    )


def test_multipliers_that_share_an_operand_keep_their_own_registers():
    def kept(clock, ii=1):
        pipeline = compiled(lambda a, b, c: (a * c, b * c), [WORD] * 3, Platform("ecp5", clock), ii=ii)
        return to_verilog(pipeline.datapath(), "k").count("(* keep *) always")

    assert (kept(100), kept(160), kept(160, ii=2)) == (0, 4, 2)


def test_a_value_that_waits_for_a_multipliers_result_is_not_merged_with_its_operand():
    pipeline = compiled(lambda a, b: a * b + a, [WORD] * 2, Platform("ecp5", 160))
    assert re.search(r"\(\* keep \*\) always .* a_0_own_s1 <= ", to_verilog(pipeline.datapath(), "k"))


@pytest.mark.parametrize(
    ("products", "target", "rings"), [(2, "ecp5", 0), (3, "ecp5", 1), (9, "ecp5", 2), (9, "xc7", 0)]
)
def test_a_long_wait_is_spent_in_distributed_ram_where_there_are_no_shift_registers(products, target, rings):
    def function(a, b):
        for _ in range(products):
            a = (a * a + 1).bits(3, 19)
        return a - b

    a, b = full_range(WORD, 200).astype(int), full_range(WORD, 200, 1).astype(int)
    case = Case(compiled(function, [WORD] * 2, Platform(target, 160)), {"a": a, "b": b})
    assert to_verilog(case.pipeline.datapath(), "k").count('ram_style = "distributed"') == rings
    for _ in range(products):
        a = (a * a + 1) >> 3 & 0xFFFF
    assert list(simulate([case])[0]["y"]) == list(a - b)


@pytest.mark.parametrize("lanes", [1, 100])
@pytest.mark.parametrize(("multipliers", "each"), [("auto", 2), ("mixed", 1), ("dsp", 2), ("logic", 0)])
def test_where_a_product_goes_does_not_depend_on_how_many_there_are(multipliers, each, lanes):
    types, platform = [Signed(21)[lanes], WORD[lanes]], Platform("ecp5", 160)
    assert compiled(lambda a, b: a * b, types, platform, multipliers=multipliers).dsps == each * lanes


def test_a_faster_clock_takes_more_stages():
    latencies = [
        compiled(lambda x: abs(x[0] * x[1] + x[2] * x[3]), [WORD[4]], Platform("xcup", clock)).latency
        for clock in (50, 250, 550)
    ]
    assert latencies[0] == 1 < latencies[1] < latencies[2]


def test_registers_go_where_values_are_narrow():
    def function(a, b, c, gain):
        return a * b, c == 5, lookup([1 << 30, 12345, 99, 3], c.bits(0, 2)) ^ gain

    pipeline = compiled(function, [WORD, WORD, Unsigned(8), Static(Unsigned(31))], Platform("xcup", 550))
    # The product is read from its own two registers. The flag waits as 1 bit, and the table as its index.
    assert pipeline.latency == 2
    assert pipeline.register_bits == 2 * 32 + 2 * 1 + (2 + 31)


@pytest.mark.parametrize("target", ["xcup", "ecp5"])
def test_long_delays_start_from_zero_after_reset_and_after_clear(target):
    pipeline = compiled(lambda x: [delay(x, k) for k in (3, 40, 200)], [WORD], Platform(target, 100))
    x = full_range(WORD, 500)
    (outputs,) = simulate([Case(pipeline, {"x": x}, clears=(249,))])
    for column, k in zip(outputs["y"].T, (3, 40, 200), strict=True):
        assert column.tolist() == [*[0] * k, *x[: 250 - k], *[0] * k, *x[250:-k]]


def test_a_shared_kernel_is_one_module():
    pipeline = compiled(lambda a, b: [dot32(a, row) for row in b], [Signed(32)[4], Signed(32)[3, 4]])
    text = to_verilog(pipeline.datapath(), "unit")
    assert re.findall(r"^module (\w+)", text, re.MULTILINE) == ["unit", "unit_dot32"]
    assert text.count("  unit_dot32 ") == 3
    a, b = full_range(Signed(32)[4], 30, 1), full_range(Signed(32)[3, 4], 30, 2)
    (outputs,) = simulate([Case(pipeline, {"a": a, "b": b})])
    np.testing.assert_array_equal(outputs["y"], np.einsum("tk,tnk->tn", a, b))


def test_a_cascade_adds_one_cycle_a_tile():
    @kernel(shared=True)
    def tile(x, cascade: Signed(40)):
        return cast(cascade + x[:4] @ x[4:], Signed(40))

    def chain(x):
        total = 0
        for part in x:
            total = tile(part, total)
        return total

    one, five = (compiled(chain, [WORD[tiles, 8]], Platform("ecp5", 170)).latency for tiles in (1, 5))
    assert one > 2
    assert five == one + 4


def test_the_report_and_the_verilog_use_the_authors_lines_and_names():
    def function(a, b):
        energy = a * b
        return energy + a

    pipeline = compiled(function, [WORD, WORD], Platform("ecp5", 140))
    report = json.loads(json.dumps(pipeline.report()))
    assert (report["name"], report["ii"], report["latency"]) == ("function", 1, 2)
    line = f"test_pipeline.py:{function.__code__.co_firstlineno + 1}"
    product = {"operation": "multiply", "count": 1, "bits": 32, "line": line, "source": "energy = a * b"}
    assert report["stages"][0] == {"stage": 0, "operations": [product]}
    assert "reg [31:0] energy_mul_0_s1;" in to_verilog(pipeline.datapath(), "unit")


def test_yosys_finds_the_dsps_and_shift_registers_that_were_planned(tmp_path):
    def function(a, b):
        return dot32(a, b), delay(a[0].bits(0, 8), 30)

    pipeline = compiled(function, [Signed(32)[2], Signed(32)[2]], Platform())
    (tmp_path / "unit.v").write_text(to_verilog(pipeline.datapath(), "unit"))
    script = (
        "synth_xilinx -family xcup -flatten -noiopad -noclkbuf -top unit; tee -q -o cells.json stat -json"
    )
    toolchain.require("yosys").run("-q", "-p", script, "unit.v", cwd=tmp_path)
    cells = json.loads((tmp_path / "cells.json").read_text())["design"]["num_cells_by_type"]
    assert cells["DSP48E2"] == pipeline.report()["estimate"]["dsps"] == 6
    assert cells["SRLC32E"] == 8
