"""Random programs, each with two meanings: a kernel, and exact arithmetic on Python's numbers."""

import math
import operator
import random
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from tilewright import hls as k
from tilewright.hls.kernel import position
from tilewright.hls.values.types import Signed, Type, Unsigned

ROUNDINGS = {
    "floor": math.floor,
    "toward_zero": math.trunc,
    "half_up": lambda x: math.floor(x + Fraction(1, 2)),
    "half_away": lambda x: math.floor(abs(x) + Fraction(1, 2)) * (1 if x > 0 else -1),
    "half_even": round,
}
ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
LOOPS = {
    "integrate": lambda last, older, a, b: last + a,
    "scale": lambda last, older, a, b: last * a + b,
    "resonate": lambda last, older, a, b: 23 * last / 16 - older / 2 + a * b,
    "forget": lambda last, older, a, b: a - b,
}
SHIFTED = (Signed(20), Signed(24, 5))
"""`>>` drops the bits of a whole number, and keeps those of a fraction."""
KINDS = [
    *["add", "sub", "mul", "cast", "cast", "matrix", "delay", "loop"] * 3,
    *"compare bitwise neg abs min max select scale offset shift barrel rom mux position shared".split(),
]


@dataclass(frozen=True)
class Program:
    types: tuple
    """Of the inputs a and b, and of the run-time register r."""
    steps: tuple
    outputs: tuple
    target: str
    speed: float
    """From 0 for a slow clock to 1 for the fastest possible."""
    multipliers: str
    lanes: int
    channels: int
    seed: int
    ii: int


class Narrow(random.Random):
    """Draws tiny types and constants, whose ranges collapse and whose sums meet again in the optimiser."""


def _type(rng):
    if isinstance(rng, Narrow):
        return Type(rng.randint(1, 4), rng.choice([0, 0, 0, rng.randint(-1, 3)]), rng.random() < 0.5)
    width = rng.choice([rng.randint(1, 6), rng.randint(7, 20), rng.randint(7, 20), rng.randint(21, 70)])
    return Type(width, rng.choice([0, 0, rng.randint(-2, min(width + 2, 12))]), rng.random() < 0.7)


def _constant(rng):
    if isinstance(rng, Narrow):
        return rng.randint(-9, 9)
    return rng.choice([1, -1]) * rng.choice(
        [rng.getrandbits(rng.choice([1, 3, 8, 15, 34])), 1 << rng.randrange(9)]
    )


def _detail(kind, rng):
    match kind:
        case "cast":
            return _type(rng), rng.choice(list(ROUNDINGS)), rng.choice(["wrap", "saturate"])
        case "loop":
            type = Type(
                rng.randint(2, 4 if isinstance(rng, Narrow) else 24),
                rng.choice([0, 0, 5]),
                rng.random() < 0.7,
            )
            cast = type, rng.choice(list(ROUNDINGS)), rng.choice(["wrap", "saturate"])
            return type, cast, rng.randint(type.low, type.high), rng.choice(list(LOOPS)), rng.random() < 0.5
        case "compare" | "bitwise":
            return rng.choice(list(COMPARISONS if kind == "compare" else BITWISE))
        case "scale" | "offset":
            return _constant(rng)
        case "matrix":
            pool = [_constant(rng) for _ in range(4)]
            return tuple(tuple(rng.choice(pool) * rng.choice([1, -1, 2]) for _ in range(3)) for _ in range(3))
        case "rom":
            return tuple(_constant(rng) for _ in range(1 << rng.choice([1, 2, 3, 5, 7])))
        case "delay" | "position":
            return rng.choice([1, 1, 2, 3, 5, 11])
    return rng.randint(-6, 6)


@st.composite
def programs(draw, narrow=False):
    rng = draw(st.randoms(use_true_random=True))
    if narrow:
        rng = Narrow(rng.getrandbits(64))
    types = tuple(_type(rng) for _ in range(3))
    sizes, steps = [type.width for type in types], []
    for _ in range(draw(st.integers(2, 14))):
        kind = rng.choice(KINDS)
        args = tuple(
            rng.choice([rng.randrange(len(sizes)), len(sizes) - 1 - rng.randrange(3)]) for _ in range(3)
        )
        widest = max(sizes[arg] for arg in args)
        if widest > 75 and kind in ("mul", "shared", "matrix", "scale", "loop"):
            kind = "cast"
        steps.append((kind, args, detail := _detail(kind, rng)))
        grown = (
            2 * widest if kind in ("mul", "shared") else widest + (20 if kind in ("matrix", "scale") else 2)
        )
        sizes += [detail[0].width if kind in ("cast", "loop") else grown] * (3 if kind == "matrix" else 1)
    lanes, channels = rng.choice([1, 1, 1, 2, 3]), rng.choice([1, 1, 2, 3, 35])
    if channels % lanes and any(kind == "loop" for kind, _, _ in steps):
        channels *= lanes
    return Program(
        types,
        tuple(steps),
        (len(sizes) - 1, len(sizes) - 2, rng.randrange(len(sizes))),
        rng.choice(["xcup", "xc7", "ecp5", "ice40"]),
        rng.choice([1, rng.random()]),
        rng.choice(["auto", "auto", "dsp", "dsp", "logic"]),
        lanes,
        channels,
        rng.getrandbits(32),
        rng.choice([1, 1, 2, 3, 5]),
    )


def as_kernel(program):
    @k.kernel(shared=True)
    def mac(a, b, c):
        return a * b + c

    def by(b):
        return k.cast(b, Unsigned(3))

    def down(a, count, detail):
        """The sum keeps a later cast from rounding what `>>` drops."""
        return (k.cast(a, SHIFTED[detail % 2]) >> count) + 0

    def step(kind, a, b, c, detail):
        if kind == "matrix":
            return list(np.array(detail) @ [a, b, c])
        if kind == "loop":
            type, cast, initial, loop, before = detail
            last = k.state(type, initial / 2**type.frac)
            k.update(last, new := k.cast(LOOPS[loop](last, k.delay(last), a, b), *cast))
            return [last if before else new]
        return [
            {
                "compare": lambda: COMPARISONS[detail](a, b),
                "bitwise": lambda: BITWISE[detail](a, b),
                "neg": lambda: -a,
                "abs": lambda: abs(a),
                "min": lambda: k.minimum(a, b),
                "max": lambda: np.maximum(a, b),
                "select": lambda: k.select(a, b, c),
                "scale": lambda: detail * a,
                "offset": lambda: detail - a if detail % 3 == 0 else a + detail,
                "shift": lambda: a << detail if detail > 0 else down(a, -detail, detail),
                "barrel": lambda: a << by(b) if detail > 0 else down(a, by(b), detail),
                "cast": lambda: k.cast(a, *detail),
                "rom": lambda: k.lookup(detail, k.cast(a, Unsigned(len(detail).bit_length() - 1))),
                "mux": lambda: k.lookup([a, b, 7, b], k.cast(c, Unsigned(2))),
                "delay": lambda: k.delay(a, detail),
                "position": lambda: position(detail),
                "shared": lambda: mac(a, b, c),
            }.get(kind, lambda: ARITHMETIC[kind](a, b))()
        ]

    @k.kernel
    def random_kernel(a, b, r):
        values = [a, b, r]
        for kind, args, detail in program.steps:
            values += step(kind, *(values[arg] for arg in args), detail)
        return tuple(values[index] for index in program.outputs)

    return random_kernel


def exact(program, columns):
    """The real value of each output at each token, from the words of a, b and r at each token."""
    values = [
        [int(word) / Fraction(2) ** type.frac for word in column]
        for type, column in zip(program.types, columns, strict=True)
    ]
    for kind, args, detail in program.steps:
        rows = list(zip(*(values[arg] for arg in args), strict=True))
        if kind == "matrix":
            values += [[sum(map(operator.mul, weights, row)) for row in rows] for weights in detail]
        elif kind == "delay":
            values.append(([Fraction(0)] * (detail * program.channels) + values[args[0]])[: len(rows)])
        elif kind == "loop":
            type, cast, initial, loop, before = detail
            kept = [Fraction(0)] * program.channels + [Fraction(initial, 2**type.frac)] * program.channels
            for a, b, _ in rows:
                new = LOOPS[loop](kept[-program.channels], kept[-2 * program.channels], a, b)
                kept.append(_exact_step("cast", new, 0, 0, cast))
            values.append(kept[program.channels * (1 if before else 2) :][: len(rows)])
        elif kind == "position":
            values.append([Fraction(token // program.channels % detail) for token in range(len(rows))])
        else:
            values.append([Fraction(_exact_step(kind, *row, detail)) for row in rows])
    return [values[index] for index in program.outputs]


def _exact_step(kind, a, b, c, detail):
    match kind:
        case "compare":
            return int(COMPARISONS[detail](a, b))
        case "bitwise":
            unit = max(a.denominator, b.denominator)
            return Fraction(BITWISE[detail](int(a * unit), int(b * unit)), unit)
        case "neg":
            return -a
        case "abs":
            return abs(a)
        case "min":
            return min(a, b)
        case "max":
            return max(a, b)
        case "select":
            return b if a else c
        case "scale":
            return detail * a
        case "offset":
            return detail - a if detail % 3 == 0 else a + detail
        case "shift" | "barrel":
            count = abs(detail) if kind == "shift" else math.floor(b) % 8
            if detail > 0:
                return a * 2**count
            exact = _exact_step("cast", a, 0, 0, (type := SHIFTED[detail % 2], "floor", "wrap")) / 2**count
            return exact if type.frac else math.floor(exact)
        case "cast":
            type, rounding, overflow = detail
            word = ROUNDINGS[rounding](a * Fraction(2) ** type.frac)
            low = -(2 ** (type.width - 1)) if type.signed else 0
            span = 2**type.width
            word = (word - low) % span + low if overflow == "wrap" else sorted([low, word, low + span - 1])[1]
            return word / Fraction(2) ** type.frac
        case "rom":
            return detail[math.floor(a) % len(detail)]
        case "mux":
            return [a, b, 7, b][math.floor(c) % 4]
        case "shared":
            return a * b + c
    return ARITHMETIC[kind](a, b)
