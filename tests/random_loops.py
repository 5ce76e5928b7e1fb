"""Random procedures with affine subscripts: stencils, products, triangles and recurrences, with random parameters."""

import random
import textwrap

import numpy as np
from random_programs import loaded

from tilewright.hls.backends.pipelined.float_sums import FLOAT_SUMS
from tilewright.hls.frontends.procedures.reader import read
from tilewright.hls.transforms.sequence import transformed

HEAD = "import numpy as np\nfrom tilewright.hls import *\n@procedure\n"


def procedure_of(source, tmp_path):
    """`source` defines `own`."""
    return loaded(HEAD + textwrap.dedent(source).strip() + "\n", tmp_path / "own.py").own


def forms_of(procedure, bus=64, unrolls=None, tiles=None):
    """The program after each transform that changed it, by the transform's name."""
    program = read(procedure.function, procedure.signature, procedure.returns, unrolls or {})
    return dict(transformed(program, bus, tiles or {}, FLOAT_SUMS))


def same(outputs, expected):
    pairs = zip(outputs.values(), expected.values() if isinstance(expected, dict) else expected, strict=True)
    return all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)


class NestWriter:
    def __init__(self, seed):
        rng = self.rng = random.Random(seed)
        self.floats = rng.random() < 0.5
        shapes = [[64], [300], [9, 7], [8, 8], [12, 12], [6, 52], [5, 64], [18, 16], [4, 6, 12], [3, 5, 7]]
        self.shape = rng.choice(shapes)
        self.lines, self.counters = [], {}

    def subscript(self, axis, offsets):
        size, rng = self.shape[axis], self.rng
        own = list(self.counters)[axis] if axis < len(self.counters) and rng.random() < 0.9 else None
        name = own or rng.choice(list(self.counters))
        low, high = self.counters[name]
        if high >= size or rng.random() < 0.04:
            return str(rng.randrange(size))
        if rng.random() < 0.04:
            return f"{size - 1} - {name}"
        return f"{name} + {min(max(rng.choice(offsets), -low), size - 1 - high)}"

    def element(self, array, offsets=(-2, -1, -1, 0, 0, 1, 1, 2)):
        return f"{array}[{', '.join(self.subscript(axis, offsets) for axis in range(len(self.shape)))}]"

    def value(self, arrays):
        terms = [self.element(self.rng.choice(arrays)) for _ in range(self.rng.choice([1, 2, 3, 5]))]
        return f"({self.rng.choice([' + ', ' - ']).join(terms)})" + " * 0.5" * self.floats

    def add(self, text):
        self.lines.append("    " * (1 + len(self.counters)) + text)

    def loop(self, name, size):
        rng, (low, high) = self.rng, (self.rng.choice([0, 0, 1, 2]), size - self.rng.choice([0, 0, 1, 2]))
        low, high = (low, high) if low < high else (0, size)
        spans = [f"range({low}, {high})"] * 12 + [
            f"range({low}, {high}, 2)",
            f"range({high - 1}, {low - 1}, -1)",
        ]
        for outer, (_, most) in self.counters.items():
            spans += [f"range({low}, {outer} + 1)", f"range({outer} + {low}, {high})"] * 2 * (most < high)
        self.add(f"for {name} in {rng.choice(spans)}:")
        self.counters[name] = low, high - 1

    def nest(self):
        rng, target = self.rng, self.rng.choice("yyyzb")
        sources = rng.choice(["a", "a", "ab", "ab", "a" + target, "abyz"])
        for name, size in zip("ijk", self.shape, strict=False):
            self.loop(name, size)
        place = self.element(target, (0, 0, 0, 1))
        match rng.choice(["store", "store", "store", "add", "two", "branch", "sum", "sum"]):
            case "store":
                self.add(f"{place} = {self.value(sources)}")
            case "add":
                self.add(f"{place} += {self.value(sources)}")
            case "two":
                self.add(f"{place} = {self.value(sources)}")
                self.add(f"{self.element(rng.choice(['z', target]))} = {self.value(sources)}")
            case "branch":
                self.add(
                    f"if {rng.choice([f'0 < {list(self.counters)[-1]} < 5', self.element('a') + ' > 0'])}:"
                )
                self.add(f"    {place} = {self.value(sources)}")
                self.add(f"else:\n{'    ' * (2 + len(self.counters))}{place} = {self.element('a')}")
            case "sum":
                self.add(f"t = {self.element(rng.choice(sources))}")
                self.loop("r", min(self.shape[-1], 7))
                first = ", ".join([*(self.subscript(n, (0,)) for n in range(len(self.shape) - 1)), "r"])
                self.add(f"t += {rng.choice(sources)}[{first}]")
                del self.counters["r"]
                self.add(f"{place} = t")
        self.counters = {}


def random_loops(seed, tmp_path):
    """A procedure, its parameters, and its inputs."""
    writer, rng = NestWriter(seed), random.Random(-seed)
    for _ in range(rng.choice([1, 1, 2])):
        writer.nest()
    dtype, type = rng.choice(
        [("float16", "Float16"), ("float32", "Float32")]
        if writer.floats
        else [("int8", "Signed(8)"), ("int32", "Signed(32)")]
    )
    type, y = f"{type}{writer.shape}", rng.choice(["np.zeros_like(a)", "np.ones_like(a)", "a.copy()"])
    lines = [
        f"def own(a: {type}, b: {type}):",
        f"    y, z = {y}, np.zeros_like(a)",
        *writer.lines,
        "    return y, z, b",
    ]
    procedure = procedure_of("\n".join(lines), tmp_path)
    loops = [name.removeprefix("unroll_") for name in procedure.parameters.model_fields if "unroll_" in name]
    parameters = {"bus": rng.choice([32, 64, 64, 256])}
    parameters |= {f"unroll_{name}": rng.choice([2, 3, 4]) for name in rng.sample(loops, rng.choice([0, 1]))}
    inputs = np.random.default_rng(seed).normal(0, 9, (2, *writer.shape)).astype(dtype)
    return procedure, parameters, dict(zip("ab", inputs, strict=True))
