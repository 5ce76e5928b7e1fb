import re
import runpy
import subprocess
import textwrap

import numpy as np
import pytest
from random_programs import loaded

from tilewright import flow
from tilewright.errors import CompileError, InputError
from tilewright.soc.register_map import StatusBits

HEAD = """\
import math
import numpy as np
from tilewright.hls import *
from tilewright.hls.library.elementary import exp
TABLE, PAIRS, FLOATS = np.arange(100) % 7, [(1, 2), (3, 5), (8, 13)], np.array([0.5, 0.25], np.float32)
class Small:
    ONE, BYTES, PAIR = np.uint8(200), np.array([200, 100], np.uint8), (np.uint8(200), np.uint8(100))
def twice(i, table=Small.BYTES):
    return table[i] * 2
def again(n):
    return again(n - 1)
def split(value):
    if value < 0:
        return -1, -value
    return 1, value
@kernel
def mixed(a: Signed(16), b):
    return cast(a * b, Signed(8), overflow="saturate")
@procedure
def own(x: Signed(16)[20], f: Float32[4], n: Signed(8) = 3, gain: Float32 = 1.5):
"""
FIRST = HEAD.count("\n") + 1
INPUTS = {"x": np.arange(20) ** 2 % 37 - 9, "f": [0.1, -2.5, 3e4, 7.0]}
full = pytest.mark.full


@pytest.fixture
def case(tmp_path):
    return lambda body: (
        loaded(HEAD + textwrap.indent(body.replace("|", "\n"), "    ") + "\n", tmp_path / "own.py").own
    )


WORKS = [
    "a = b = x[1]|a, b = b + 1, a|return {'a': a, 'b': (c := b * 2) + c}",
    "return x[-1] // n, x[0] % n, x[0] // -n, x[0] % -7, x[0] >> 1, divmod(x[0], 5)[1]",
    "t = 0|for i, (a, b) in enumerate(zip(x, reversed(x)), 1):|    t += i * a - b|return t",
    "t = 0|for a, b in PAIRS:|    t += x[a] * b|return t + PAIRS[n - 1][1] + TABLE[x[9]] + (x[0], x[4])[n & 1]",
    "for i in range(20):|    if x[i] > 20:|        return i|return -1",
    "for i in range(n):|    if x[i] > 99:|        break|else:|    x[0] = 5|return x",
    "t = 0|for i in range(19, n, -n):|    t += x[i]|for v in x[n:-n:2]:|    t ^= v|return t",
    "return n < 0 and x[100], 0 <= n < 2 < x[100], n or x[100], n in (1, 3), not n",
    "m = np.ones((3, 8), np.uint8)|m[1][n] = x[5] * 20|m[2, 1:4] = x[n : n + 3]|m[0] = x[0]|return m",
    "x[1:] = x[:-1]|y = x.copy()|y[::2] = 0|return {'x': x, 'y': y, 'part': y[3:9], 'size': len(y) + y.shape[0]}",
    "return np.array([[n, 1], [2, x[0]]], np.int8), np.full_like(x, n), np.zeros(1500, np.int16), np.array(PAIRS)",
    "return sum(x), min(x), max(x[2:5]), abs(x[0]), sum(v * v for v in x[:3]), any([n > 5, x[0]]), split(x[0])[1]",
    "t = 0|for v in f:|    t += v * 0.1|return t, int(f[1]), -f[0] * gain + FLOATS[n & 1], max(f[0], f[1]), abs(f[1])",
    "t, best = 0, math.inf|for i in range(2):|    for v in f:|        t += v|"
    "        if v < best:|            best = v|return t, best",
    "y = np.empty(20, np.float32)|for i in range(n + 17):|    y[i] = 0|"
    "    for j in range(x[i] & 3):|        y[i] += f[j]|return y",
    "return n / 7, float(f[0]) * 0.1, math.sqrt(n), np.float32(x[3]) ** 2",
    "h = 7|for v in x:|    h = h * 1000003 + int(v)|return h & 0xFFFFFFFF",
    "k: Signed(12) = 0|while k < 100:|    k += n|return k",
    "return mixed(x[4], n), exp(f[0])",
    "t = 0.0|for v in f[: n - 1]:|    t += v|"
    "return exp(t), exp(min(f[:n])), np.array([max(x), x[0]]), mixed(max(x), 2)",
    "seen = np.zeros(40, bool)|for v in x:|    seen[v] = True|return sum(seen), seen[n]",
    "return Small.ONE * n, int(Small.BYTES[n - 3]) * n, Small.PAIR[0] + Small.PAIR[1], twice(n - 2), 2**n",
    "return np.int8(x[5] * 20), np.int8(f[1]), np.uint32(x[0]), np.uint8(200) * n, np.abs(0.1 * n) * f[0]",
    "return any(x[i * 30] < 0 for i in range(2)), all(5 // (v + 5) > 0 for v in x), any(x), all(x)",
    "return sum(x[i] * j for i in range(n) for j in x), sum(v for v in f if v > 0), sum(1 for x in x if x > 0)",
    "return max((v for v in x if v > 99), default=-1), min(x[:n]), max(v * 2 for v in f[:n])",
    "m = np.ones((20, 3), np.uint8)|m[1, 1] = n + 250|return m.sum(), m.max() // 9, np.min(m), m.all(), m[1].sum()",
    "return [round(v * 0.5) for v in x[:9]], [math.floor(v) for v in f], [math.ceil(v) for v in f], round(n)",
    "return math.isinf(f[0] / 0), math.isfinite(f[1]), math.isnan(f[0] * math.nan), n in range(100000)",
    "k = (n - 2) * 2**53 + 1|return k == 2.0**53, k > 2.0**53, n < 2.5, 3.5 >= n, n != 0.5, n < math.inf",
    "def at(i):|    return x[i] + n|def both(n):|    return at(n) + sum(at(k) for k in range(n))|n += 1|return both(2)",
    "k: Signed(4) = 0|return [k for k in range(20)][n + 9]",
    "a = x[:3] if n > 5 else x[3:6]|a[1] = 99|return x, sum(a)",
    "m = np.zeros((2, 20), np.int32)|a, b = m|a[:] = x|for _ in range(n):|    for i in range(20):|"
    "        b[i] = a[i] + a[i - 1]|    a, b = b, a|return a, m",
    "m = np.ones((4, 5), np.int32)|last = m[0]|for row in m:|    for j in range(5):|        row[j] += last[j - 1]|"
    "    if row[0] != n:|        last = row|return m, last",
    "m = np.ones((2, 20), np.float32)|a, b = m|for _ in range(4):|    for i in range(20):|        t = f[0]|"
    "        for j in range(3):|            t += a[i - j]|        b[i] = t|    a, b = b, a|return m",
    "parent = np.arange(10)|parent[n] = 0|return parent",
    "m = np.array([x[:2], x[2:4]])|m[:] = np.array([m[1], m[0]])|"
    "a = m.copy()|a[:] = [1, n]|b = m.copy()|b[:] = [[1], [n]]|"
    "c = m.copy()|c[:] = x[:1]|return m, a, b, c",
    "a, b = x, np.empty_like(x)|for _ in range(n):|    for i in range(20):|        b[i] = a[i] + a[i - 1]|"
    "    a, b = b, a|return a, b, x",
    "a = np.arange(4)|b, c = np.zeros(4, int), np.ones(4, int)|for v in x:|    if v & 1:|        a, b, c = b, c, a|"
    "    a[v & 3] += b[1] + v|    c[:] = a[::-1]|return dict(a=a, b=b, c=c)",
    "a = x|if n:|    a = x.copy()|a[1:] = x[:-1]|return a, x",
    "g = x|for _ in range(4):|    h = np.empty_like(g)|    for i in range(20):|        h[i] = g[i] + g[i - 1]|"
    "    g = h|g[0] = 1|return g, h, x",
    "def step(a):|    b = a.copy()|    b[0], b[1] = a[1] + 1, a[0]|    return b|"
    "for i in range(n):|    for j in range(i):|        x = step(x)|    x = step(x)|return x",
    "best, at, top = math.inf, 0, -np.inf|for i, v in enumerate(x):|    if v > n and v < best:|        best, at = v, i|"
    "    top = max(top, v)|return best, at, top * 2",
    "best = float('inf')|for v in x:|    for w in x[:n]:|        if v > 99:|            best = min(best, v * w)|"
    "return best == math.inf, best - 1 > 2**70, math.isinf(best), min(7, 1 + best), -1 if best == math.inf else best",
    "at = t = 0|for v in x:|    at = (at + (v & 31) - 3) % 13|    t += at|return t",
    "y = np.zeros(20, int)|for i in range(20):|    p, q = abs(x[i]), 12|    while q:|        p, q = q, p % q|"
    "    y[i] = p|return y",
    "c, w = [0] * 40, [v * v for v in x[:4]]|for v in x:|    c[v] += int(v) << 40|    w[v & 3], w[0] = w[0], w[v & 3]|"
    "return c, w, sum(w) + len(c)",
    "old = list(range(20))|new = [0] * 20|m = [[1] * 3 for _ in range(2)]|for v in x[:n]:|    for i in range(20):|"
    "        new[i] = old[i - 1] + v|    m[v & 1][2] += new[3]|    old, new = new, old|return old, m",
    "return np.array([n > 1, n > 5]), max(f[0] > 0, f[1] > 0) * 2, (f[0] < 1) * 0.1, (f[0] < 1) + (f[1] < 1)",
    "t = n|if n > 2:|    t = f[0]|return t, min(math.inf, n) < f[0]",
    "t: Float32 = 0.1|u: Float32 = 0.0|for v in f:|    u += v|return t * 3, u",
]


@pytest.mark.parametrize("body", WORKS)
def test_the_model_equals_numpy(case, body):
    program = case(body)
    with np.errstate(all="ignore"):
        wanted, outputs = program(**INPUTS), flow.model(program, INPUTS).outputs
    wanted = (
        list(wanted.values())
        if isinstance(wanted, dict)
        else wanted
        if isinstance(wanted, tuple)
        else [wanted]
    )
    assert [array.tolist() for array in outputs.values()] == [np.asarray(each).tolist() for each in wanted]


@full
@pytest.mark.parametrize("body", WORKS)
def test_the_verilog_equals_numpy(case, body):
    assert flow.sim(case(body), INPUTS, simulator="icarus", stall=0.2).problems == []


@pytest.mark.parametrize("bits", [1, 4])
def test_a_narrow_array_has_the_dtype_that_holds_it_in_memory(tmp_path, bits):
    body = """\
    a, b, c, d = x.copy(), np.zeros(20, x.dtype), np.array([x, x]), x.astype(np.uint8)
    x[0] = a[0] = b[0] = c[0, 0] = d[0] = 16 * n
    return x[0], a[0], b[0], c[0, 0], d[0], np.full_like(x, 16)[0]
"""
    program = loaded(HEAD.replace("Signed(16)[20]", f"Unsigned({bits})[20]") + body, tmp_path / "own.py").own
    inputs = INPUTS | {"x": np.ones(20, int)}
    assert (
        tuple(flow.model(program, inputs).outputs.values()) == program(**inputs) == (48, 48, 48, 48, 48, 16)
    )


def test_a_call_from_python_is_numpys_and_leaves_its_arguments_alone(case):
    x = np.full(20, 30000, np.int16)
    with pytest.warns(RuntimeWarning, match="overflow"):
        result = case("x[0] = x[1] * x[2]|return x[0], x[1] * x[2]")(x, INPUTS["f"])
    assert (result, x[0]) == ((-5888, -5888), 30000)


@pytest.mark.parametrize(
    ("body", "line", "cause", "socket"),
    [
        ("for i in range(20):|    x[i] = x[x[i]]|return x", 1, "subscript out of range", "axi"),
        ("t = 0|for v in x:|    t += 100 // (v + 5)|return t", 2, "division by zero", "esp"),
        pytest.param("x[0] = 1|assert n > 3, 'text'|return x", 1, "assertion failed", "axi", marks=full),
    ],
)
def test_a_fault_ends_the_job_with_its_line(case, body, line, cause, socket):
    built, message = flow.build(case(body), socket=socket), f"own.py:{FIRST + line}: {cause}"
    result = flow.sim(built, INPUTS, simulator="icarus")
    assert (result.status, result.counters["error_line"]) == (StatusBits.FAULT, FIRST + line)
    assert result.problems == [f"the job ended with an error at {message}"]
    with pytest.raises(InputError, match=message):
        flow.model(built, INPUTS)


def test_a_check_that_ranges_prove_needless_is_not_built(case):
    built = flow.build(
        case("for i in range(1, 20):|    if 0 <= (v := x[i]) and v < 20:|        x[v] = x[i - 1]|return x")
    )
    assert "error_line" not in built.manifest["registers"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "e = np.empty(30, np.int8)|e[0] = 1|return e[n]",
            f"own.py:{FIRST + 2}: this reads an element of e that was never",
        ),
        ("e = np.empty(3, np.int8)|e[0] = 1|return e", r"element \[1\] of the output y was never written"),
        ("h = 1|for v in x:|    h = h * 1000 + 1|return h > 5", r"h outgrew its Unsigned\(64\)"),
        ("k: Signed(4) = 0|for v in x:|    k += 1|return k", r"k outgrew its Signed\(4\)"),
        ("return int(x[0]) & (2**64 - 1)", r"y outgrew its Signed\(64\)"),
        (
            "t = math.inf|for v in x[:n]:|    if v > 0:|        t = v|return t",
            "infinite, where an integer is needed",
        ),
        ("s = [0, 1]|s[n & 1] = n << 70|return s[1] > 0", r"an item of a list outgrew its Signed\(64\)"),
        ("return np.empty(3)", "was never written"),
        ("while n:|    x[0] += 1|return x", f"own.py:{FIRST}: this still runs after 5,000 cycles"),
    ],
)
def test_the_model_reports(case, body, message):
    with pytest.raises(InputError, match=message):
        flow.model(case(body), INPUTS, max_cycles=5000)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return again(n)", "again calls itself"),
        ("d = {n: 1}|return n", "A dict has no hardware"),
        ("d = {'a': 1}|d['b'] = n|return d", "A dict cannot change or grow"),
        ("s = []|s.append(n)|return n", "A list cannot change or grow"),
        ("s = [0]|s += [n]|return n", "A list cannot change or grow"),
        ("s = [[0] * 2] * 2|s[0][n] = 1|return s", "A list cannot change or grow here"),
        ("s = [0, 1]|s[n] = f[0]|return s", "holds only integers"),
        ("s = [0, 1]|s[n] = 1|return s[:1]", "takes one integer as a subscript"),
        ("s = [[0], [1]]|s[n] = s[0]|return s", "cannot be given another row"),
        ("return {n, 1}", "A set has no hardware"),
        ("return [v for v in x if v > 0]", "length would depend on data"),
        ("return (lambda: 1)()", "A lambda has no hardware"),
        ("try:|    return n|except ValueError:|    return 0", "`try` has no hardware"),
        ("raise ValueError", "gives no result"),
        ("global TABLE|return n", "A global variable has no hardware"),
        ("def inner(k=1):|    return k|return n", "Define it outside"),
        ("def inner():|    return inner()|return inner()", "inner calls itself"),
        ("def inner():|    return n|return [inner() for n in range(2)]", "a comprehension also names"),
        ("g = (v for v in x)|return sum(g)", "g would be an iterator"),
        ("z = zip(x, x)|return n", "z would be an iterator"),
        ("t: Float16 = f[0]|return t", "Write np.float16(x)"),
        ("return np.array([[n, 1], [2]])", "rows may differ in length"),
        ("return np.zeros(3, 'text')", "not one of NumPy's types"),
        (
            "def g():|    return 1|for v in x:|    n += g()|    def g():|        return 2|return n",
            "g may be either",
        ),
        ("return x[:0]", "y has no elements"),
        ("import os|return n", "This statement has no hardware"),
        ("return np.random.rand()", "rand() has no hardware"),
        ("return sorted(x)", "sorted() has no hardware"),
        ("return x.argsort()", "There is no .argsort"),
        ("return x[1, 2]", "2 subscripts, for 1 axes"),
        ("return x[f[0]]", "needs an integer, not a float"),
        ("return x[::n]", "The shape of y depends on data"),
        ("return x[:n]", "shape of y depends on data"),
        ("x[:3] = x[:4]|return x", "A shape of (4,) is stored in one of (3,)"),
        ("return np.zeros(n)", "The shape of y depends on data"),
        ("TABLE[0] = n|return n", "A global array is a constant"),
        ("if n:|    t = 1|return t", "t is not set on every path"),
        ("a = x|if n:|    a = f|return a", "either of two unlike arrays"),
        ("for _ in range(3):|    old = x|    x = x.copy()|return old", "an earlier trip of a loop made"),
        ("return 3**n", "Write 1 << n"),
        ("return (f[0] < 1) - (f[1] < 1)", "does not take np.bool and np.bool"),
        ("return np.array([max(x[0], n), x[1]])", "Give a dtype"),
        ("m = np.ones((2, 2))|m[:] = [m[1], m[0]]|return m", "stores these rows one by one"),
        ("return x[n > 2]", "takes a flag in a subscript for a mask"),
        ("return PAIRS[x[0] > 2]", "not one of NumPy's flags"),
        ("return n is x", "Write =="),
        ("return missing", "missing is not defined"),
        ("x[0] + 1", "gives no result"),
    ],
)
def test_is_refused_at_its_line(case, body, message):
    with pytest.raises(CompileError, match=rf"(?s)^own\.py:\d+: .*{re.escape(message)}"):
        flow.build(case(body))


def test_an_argument_needs_a_type(tmp_path):
    with pytest.raises(CompileError, match="Argument x needs a type"):
        loaded(HEAD.replace("x: Signed(16)[20]", "x") + "    return n\n", tmp_path / "own.py")


def test_an_output_may_have_the_name_of_an_input_or_of_a_keyword(case, tmp_path):
    built = flow.build(case("x[0] = n|return {'x': x, 'real': f}"))
    assert {"x_address", "x_out_address", "real_out_address"} <= built.manifest["registers"].keys()
    assert flow.generate(built, tmp_path / "out")


def test_a_scalar_output_goes_through_the_drivers_and_to_text(case, tmp_path):
    built = flow.build(case("return x[0] * n"))
    flow.generate(built, out := tmp_path / "out")
    subprocess.run(["gcc", "-Wall", "-Werror", "-fsyntax-only", out / "own.c"], check=True)
    driver = runpy.run_path(str(out / "own_driver.py"))
    assert driver["unpack"]("y", np.array([-27]), driver["make_job"](gain=0.5)) == -27
    flow.write_outputs(built, flow.model(built, INPUTS).outputs, {"y": str(tmp_path / "y.csv")})
    assert (tmp_path / "y.csv").read_text() == "-27\n"


@full
def test_firmware_runs_one_through_its_driver(case):
    result = flow.soc(case("x[0] = n|return {'x': x, 'first': f[0] * gain}"), INPUTS)
    assert (result.passed, result.outputs["x"][0]) == (True, 3)
