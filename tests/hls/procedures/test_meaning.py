"""A procedure gives what its function gives, with no decorator, on plain NumPy arrays; or it faults, or is refused."""

import re
import textwrap

import numpy as np
import pytest
from random_programs import loaded

from tilewright import flow
from tilewright.errors import CompileError, InputError
from tilewright.hls import procedure
from tilewright.soc.register_map import StatusBits

HEAD = """\
import collections, ctypes, enum, functools, itertools, math, time
import numpy as np
from tilewright.hls import *
TABLE, ids, queue = np.array([200, 100, 7], np.uint8), itertools.count(), collections.deque(range(9))
c_abs, rng = ctypes.CDLL(None).abs, np.random.default_rng(0)
def plus_one(function):
    @functools.wraps(function)
    def wrapper(*args, **options):
        return function(*args, **options) + 1
    return wrapper
@plus_one
def scaled(value, by=2):
    return int(value) * by
@functools.cache
def square(n):
    return n * n
class Mode(enum.IntEnum):
    GAIN = 3
class Lazy:
    def __getattr__(self, name):
        return next(ids)
class Counter:
    total, step = 0, 3
    def bump(self):
        self.total += 1
        return self.total
    @property
    def fresh(self):
        return self.bump()
    def __call__(self, value):
        return int(value) * self.step
    def __add__(self, other):
        return self.bump()
lazy, gains = Lazy(), {"g": 2}
counter, thrice = Counter(), functools.partial(scaled, by=3)
def own(a: Unsigned(8)[4], x: Signed(16)[4], w: Unsigned(64)[2], f: Float32[4], d: Float64[2], n: Signed(8)):
"""
FIRST = HEAD.count("\n") + 1
ARRAYS = {
    "a": np.array([200, 100, 3, 255], np.uint8),
    "x": np.array([30000, 2, -7, 30000], np.int16),
    "w": np.array([0x9E3779B97F4A7C15, 2**53 + 1], np.uint64),
    "f": np.array([0.3, -2.5, 1e-3, 7], np.float32),
    "d": np.array([0.1, 2.0**53]),
}


@pytest.fixture
def plain(tmp_path):
    return lambda body: (
        loaded(HEAD + textwrap.indent(body.replace("|", "\n"), "    ") + "\n", tmp_path / "own.py").own
    )


def exactly(results):
    return [np.asarray(result).tolist() for result in results]


EQUAL = [
    # Flags
    "return [1 if ~(v > 3) else 0 for v in x], ~(n > 3), (x[0] > 0) + (x[1] > 0), (n > 0) + (n > 1), ~x.any()",
    "seen = np.zeros(4, bool)|seen[1] = True|return ~seen[0], ~seen[1], seen[1] * 3, seen[1] + seen[1], sum(seen)",
    # Overflow that is asked for
    "return w[0] * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(31), np.uint8(a[0] + a[1]) // 2, np.int8(x[0])",
    "h = np.uint32(n & 63)|for v in a:|    h = h * 16777619 ^ v|    h ^= h >> 7|return h, ~a[2], ~w[0], a.sum()",
    # Overflow that cannot be seen
    "a[2] = a[0] * a[1] + a[3]|x[1] -= x[0] * n|return a, x, (a[0] + a[1]) & 15, (a[0] + a[1]) % 4, a[1] - a[0] + a[3]",
    "t = n|for v in x:|    t = t * 31 + v|x[0] = t|return x, (int(a[0]) + int(a[1])) // 2",
    "t = 0|for v in a:|    e = v - a[1]|    if v < a[1]:|        e = a[1] - v|    t += int(e)|return t, e",
    "v, t = a[0], 0|for _ in range(8):|    t += int(v >> 7 & 1)|    v <<= 1|return t, x[0] * x[3] >> 4 & 255",
    # Promotion
    "return ~(a[0] ^ Mode.GAIN), a[0] * Mode.GAIN, f[0] / Mode.GAIN, a[0].astype(np.int32) * 9, gains.get('g') * n",
    "return a[0] + x[1], w[1] + x[1], a[0] / 7, x[2] * f[0], np.int32(x[2]) * f[0], np.sqrt(a[2]), np.sqrt(x[1])",
    "return a[2] >> 9, x[2] >> 40, x[2] >> x[2], np.float32(np.int64(2**60 + 2**36 + n)), math.floor(w[1])",
    # A name of two kinds
    "t = d[0] if n > 5 else float(f[0])|return t * f[2], t",
    "t = 0.1|if n > 5:|    t = f[0]|return t * 3, t + f[1], t",
    "t = 0.1|for v in f[: n & 3]:|    t = t * 0.7 + v|return t * 3, max(f[1], 0.1) * 3",
    "t = 255|if n > 5:|    t = a[2]|return ~t, t + 1, -max(a[2], 9), t / f[0]",
    "s = [0, 1]|s[n & 1] += a[2]|return ~s[0], ~s[1], (1, 2.5, f[0])[n % 3] * 0.1, (1.5, 0.1)[n & 1] * f[0]",
    # Python's integers are exact
    "k = int(w[1]) + n - 3|return k == float(d[1]), k > float(d[1]), k == d[1], k / 3, (k * 1021 + 1) / (n - 2**57)",
    "h = n|for v in a:|    for u in a:|        h = h * 1000003 + int(v)|return (h & 2**80 - 1) >> 30, h & 255",
    "t = 0|for i in range(300):|    t += int(w[i & 1])|return t >> 20, t > 10**40",
    # Calls
    "return scaled(a[0]), scaled(n, by=5), thrice(x[2]), counter(a[0]), square(4) + n, max(*a[:2], n)",
]


@pytest.mark.parametrize("body", EQUAL)
def test_equals_numpy(plain, body):
    built = flow.build(procedure(function := plain(body)))
    for n in (3, 8, 21):
        with np.errstate(all="ignore"):
            wanted = function(**{name: array.copy() for name, array in ARRAYS.items()}, n=n)
        assert exactly(flow.model(built, ARRAYS, {"n": n}).outputs.values()) == exactly(wanted)


@pytest.mark.full
@pytest.mark.parametrize("body", EQUAL)
def test_the_verilog_equals_numpy(plain, body):
    result = flow.sim(
        flow.build(procedure(plain(body)), clock=100), ARRAYS, {"n": 8}, simulator="icarus", stall=0.2
    )
    assert (result.problems, result.checked_against) == ([], "reference")


FACTORIAL = "t = 1|for i in range(1, n + 1):|    t *= i|return t % 1000003"
BYTES = "this overflows np.uint8. Write int(a[0]) and int(a[1]) for the exact value, or np.uint8(...) to wrap"


@pytest.mark.parametrize(
    ("body", "line", "cause"),
    [
        ("return (a[0] + a[1]) // 2", 0, BYTES),
        ("return a[0] + a[1] > 255", 0, BYTES),
        ("t = a[0] + a[1]|u = t ^ 1|x[0] = u|return x", 0, BYTES),
        ("return min(a[1] - a[0], 9)", 0, "overflows np.uint8"),
        ("return a[2] << 7", 0, "overflows np.uint8"),
        ("return -a[2]", 0, "overflows np.uint8"),
        ("return TABLE[0] + TABLE[1]", 0, "overflows np.uint8"),
        ("return TABLE[0] * a[2]", 0, "overflows np.uint8"),
        ("t = 0|for v in x:|    t += v|return t", 2, "overflows np.int16. Write int(v)"),
        ("t = np.uint8(0)|for v in a:|    t = max(t, v)|return (t + a[1]) // 2", 3, "overflows np.uint8"),
        ("t = 0.5 if n < 5 else a[0]|for i in range(n):|    t += a[1]|return t", 2, "overflows np.uint8"),
        ("t = (0.5, x[0], a[0])[n // 10]|for i in range(n):|    t += a[1]|return t", 2, "overflows np.uint8"),
        ("for u, v in zip(a, w, strict=n > 5):|    n += 1|return n", 0, "zip() of different lengths"),
        ("t = x[0]|t += x[3]|return t", 1, "Write int(t) and int(x[3])"),
        ("return a[0] * a[1] >> 4 & 31", 0, "overflows np.uint8"),
        ("return sum(a)", 0, "Write sum(int(v) for v in ...)"),
        (
            "return a[0] + 300",
            0,
            "out of range for np.uint8, the type of the operand beside it. Write int(a[0])",
        ),
        ("a[0] = n * 100|return a", 0, "out of range for np.uint8"),
        ("x[0] = w[0]|return x", 0, "out of range for np.int16"),
        ("x[:2] = 1e9 * n|return x", 0, "out of range for np.int16"),
        ("return np.uint8(n - 30)", 0, "out of range for np.uint8"),
        (FACTORIAL, 1, "t outgrew its Unsigned(64)"),
        ("t = 3|while t < 10**40:|    t *= n|return 1", 1, "t outgrew its Signed(64)"),
        ("k: Signed(4) = 0|k += n|return k > 100", 1, "k outgrew its Signed(4)"),
        ("return n << 70", 0, "y outgrew its Signed(64)"),
        ("return float(d[1] * 1e200) ** 2", 0, "too large for a float"),
    ],
)
def test_the_hardware_faults(plain, body, line, cause):
    built = flow.build(procedure(plain(body)))
    assert "error_line" in built.manifest["registers"]
    with pytest.raises(InputError, match=rf"own\.py:{FIRST + line}: .*{re.escape(cause)}"):
        flow.model(built, ARRAYS, {"n": 21})


def test_an_integer_that_outgrows_its_variable_sets_the_status(plain):
    built = flow.build(procedure(plain(FACTORIAL)), clock=100)
    fits, outgrows = (flow.sim(built, ARRAYS, {"n": n}, simulator="icarus") for n in (20, 21))
    assert (fits.passed, fits.outputs["y"]) == (True, 2432902008176640000 % 1000003)
    assert (outgrows.status, outgrows.counters["error_line"]) == (StatusBits.FAULT, FIRST + 1)


def test_a_result_that_outgrows_its_annotation_is_a_fault(tmp_path):
    source = "from tilewright.hls import *\n@procedure\ndef own(x: Signed(16)[2]) -> Unsigned(4){}:\n    return x{}\n"
    for number, shapes in enumerate([("", "[0]"), ("[2]", "")]):
        program = loaded(source.format(*shapes), tmp_path / f"own{number}.py").own
        assert (flow.model(program, {"x": [15, 15]}).outputs["y"] == 15).all()
        with pytest.raises(InputError, match=r":4: y outgrew its Unsigned\(4\)"):
            flow.model(program, {"x": [16, 15]})


@pytest.mark.parametrize(
    "body",
    [
        "a[0] = a[1] * a[2] + a[3]|return a",
        "t = 0|for v in x:|    t = t * 31 + v|x[0] = t|return x",
        "return np.uint8(a[0] << 3), w[0] * np.uint64(5), (a[0] >> 1) + (a[1] >> 1), (x[0] + x[1]) & 255",
        "t = 0|for i in range(900):|    for j in range(n):|"
        "        if x[j & 3] > 0:|            t += int(x[i & 3])|return t",
    ],
)
def test_no_check_is_built_for_an_overflow_that_cannot_happen_or_be_seen(plain, body):
    assert "error_line" not in flow.build(procedure(plain(body))).manifest["registers"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("next(ids)", "next() has no hardware"),
        ("ids.__next__()", "has no hardware"),
        ("queue.popleft()", "popleft() has no hardware"),
        ("min(ids)", "A count may give another value each time"),
        ("counter.bump()", "Only names and elements of arrays can be set"),
        ("counter.fresh", "Only names and elements of arrays can be set"),
        ("lazy.value", "next() has no hardware"),
        ("maximum(x[0], x[1])", "It is for kernels"),
        ("counter + 1", "A Counter may give another value each time"),
        ("max((1, 2), key=scaled)", "A function may give another value each time"),
        ("time.time_ns()", "time_ns() has no hardware"),
        ("rng.integers(9)", "integers() has no hardware"),
        ("TABLE.sort()", "read-only"),
        ("np.add(TABLE, 1, out=TABLE)[0]", "A global array is a constant"),
        ("c_abs(x[i])", "abs() has no hardware"),
        ("c_abs(-3)", "abs() has no hardware"),
    ],
)
def test_what_python_would_do_on_each_trip_is_not_done_once(plain, call, message):
    function = plain(f"for i in range(4):|    x[i] = {call}|return x")
    with pytest.raises(CompileError, match=rf"(?s)^own\.py:\d+: .*{re.escape(message)}"):
        flow.build(procedure(function))
    assert function.__globals__["TABLE"].tolist() == [200, 100, 7]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("len(zip(a, x))", "An iterator has no length"),
        ("list(reversed(enumerate(a)))", "cannot be reversed"),
        ("min(n, 2, default=1)", "no default beside several values"),
        ("np.full(3, None, float)", "An array of object has no hardware"),
    ],
)
def test_a_call_that_python_would_take_otherwise_is_refused(plain, result, message):
    with pytest.raises(CompileError, match=rf"^own\.py:{FIRST}: .*{message}"):
        flow.build(procedure(plain(f"return {result}")))


def test_a_decorator_under_procedure_is_kept(plain):
    function = plain("return n * 2")
    assert (
        flow.model(procedure(function.__globals__["plus_one"](function)), ARRAYS, {"n": 4}).outputs["y"] == 9
    )


def test_a_float_squared_passes_where_the_c_library_rounds_it_another_way():
    def squares(x):
        y = np.zeros(len(x))
        for i in range(len(x)):
            y[i] = x[i] ** 2
        return y

    x = np.random.default_rng(0).random(20_000)
    x = np.array([0.5, 3.0, *(each for each in x if each**2 != each * each)])
    result = flow.sim(squares, {"x": x}, simulator="icarus")
    assert result.passed and result.exactness["y"].tolerance
    assert result.outputs["y"].tolist() == (x * x).tolist()
