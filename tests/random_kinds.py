"""Random procedures that mix Python's and NumPy's numbers of every kind, in expressions, branches, loops and stores."""

import random

import numpy as np

DTYPES = [
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
]
TYPES = {
    **{f"int{bits}": f"Signed({bits})" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"Unsigned({bits})" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"Float{bits}" for bits in (16, 32, 64)},
}
HEAD = """\
import math

import numpy as np

from tilewright.hls import Float16, Float32, Float64, Signed, Unsigned

TABLE, STEPS = np.array([3, 100, 200, 7], np.uint8), (1, 5, 90, 2)


"""
WHOLE = [
    *(f"({{}} {sign} {{}})" for sign in "+ + + - - * * & | ^ // % < >= == !=".split()),
    *(
        "({} << ({} & 15))",
        "({} >> ({} & 15))",
        "({} >> 1)",
        "({} // 2)",
        "({} % 8)",
        "({} & 15)",
        "({} ** 2)",
    ),
    *("(-{})", "(~{})", "abs({})", "int({})", "(not {})", "min({}, {})", "max({}, {})", "({} or {})"),
    *("({} if {} else {})", "TABLE[{} & 3]", "STEPS[int({}) & 3]", "np.abs({})", "sum(({}, {}, {}))"),
]
REAL = [
    *(f"({{}} {sign} {{}})" for sign in "+ - * / < ==".split()),
    *(
        "float({})",
        "np.float32({})",
        "min({}, {})",
        "({} if {} else {})",
        "abs({})",
        "round({})",
        "math.floor({})",
    ),
    *("np.sqrt(abs({}))", "int({})", "(-{})"),
]


class Writer:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.floats = rng.random() < 0.4
        self.dtypes = [rng.choice(DTYPES if self.floats else DTYPES[:8]) for _ in "ab"]
        self.dtypes.append(rng.choice([*self.dtypes, rng.choice(DTYPES[:8])]))
        self.names = ["n"]

    def value(self, depth):
        rng = self.rng
        if depth and rng.random() < 0.8:
            if rng.random() < 0.1:
                return f"np.{rng.choice(self.dtypes)}({self.value(depth - 1)})"
            form = rng.choice(REAL if self.floats else WHOLE)
            return form.format(*(self.value(depth - 1) for _ in range(form.count("{}"))))
        element = f"{rng.choice('abc')}[{rng.choice(['i', 'i', '0', '-1'])}]"
        constant = rng.choice(
            ["0", "1", "3", "100", "True", *["0.0", "0.1", "2.5", "math.inf"] * self.floats]
        )
        return rng.choice([element, element, rng.choice(self.names), constant])

    def statement(self, indent):
        rng, name = self.rng, self.rng.choice("uv")
        lines = rng.choice(
            [
                [f"{name} = {self.value(2)}"],
                [f"{name} {rng.choice('++-*')}= {self.value(1)}"],
                [f"{rng.choice('abc')}[i] {rng.choice(['=', '+='])} {self.value(2)}"],
                [f"if {self.value(1)} > 2:", f"    {name} = {self.value(2)}"],
                [f"s[i & 1] += {self.value(1)}"] if not self.floats else ["pass"],
            ]
        )
        return ["    " * indent + line for line in lines]

    def source(self):
        arguments = ", ".join(f"{name}: {TYPES[d]}[4]" for name, d in zip("abc", self.dtypes, strict=True))
        lines = [f"def drawn({arguments}, n: Signed(8)):", "    i, s = 0, [0, 1]"]
        lines += [f"    {name} = {self.value(0)}" for name in "uv"]
        self.names += ["u", "v"] * 2
        lines.append(f"    for i in range({self.rng.choice(['4', 'n & 3'])}):")
        for _ in range(self.rng.randint(1, 3)):
            lines += self.statement(2)
        results = self.rng.sample(
            ["u", "v", self.value(2), *["s[0]"] * (not self.floats)], self.rng.randint(1, 2)
        )
        return HEAD + "\n".join([*lines, f"    return a, b, c, {', '.join(results)}", ""])

    def inputs(self, seed):
        """Small, middling, or over the whole range."""
        rng, arrays = np.random.default_rng(seed), {}
        for name, dtype in zip("abc", self.dtypes, strict=True):
            if dtype.startswith("float"):
                arrays[name] = rng.normal(0, 5, 4).astype(dtype)
            else:
                low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
                low, high = [(1, 5), (max(low, -9), 12), (max(low, -100), 120), (low, high)][seed % 4]
                arrays[name] = rng.integers(low, high, 4, dtype, endpoint=True)
        return arrays, {"n": int(rng.integers(-3, 8))}
