"""Random procedures: nested loops, `while`, `break`, and reads and writes that overlap or depend on data."""

import importlib.util
import random

HEAD = """\
import numpy as np

from tilewright.hls import Float32, Signed, Unsigned, procedure, unroll

TABLE = np.arange(80, dtype=np.int16) ** 2 % 251 - 90


def find(array, wanted):
    for place, value in enumerate(array):
        if value % 4 == wanted % 4:
            return place
    return -1


@procedure
def drawn(
    a: Signed(16)[20], b: Unsigned(8)[6], c: Signed(8)[4, 8], f: Float32[18], n: Signed(5), seed: Unsigned(16)
):
    t = np.zeros(32, np.int32)
    p = q = 0
    u, v, w, g, last = 1, n, 0, np.float32(0.5), np.float32(0)
"""
TAIL = "    return dict(a=a, b=b, c=c, t=t, f=f, u=u, v=v, w=w, g=g, last=last, p=p, q=q)\n"
DTYPES = {"a": "int16", "b": "uint8", "c": "int8", "t": "int32"}
SHAPES = {"a": [20], "b": [6], "c": [4, 8], "t": [32]}


class Writer:
    def __init__(self, seed):
        self.rng, self.lines, self.counters, self.loops = random.Random(seed), [], {}, 0
        self.floats = self.rng.random() < 0.25

    def subscript(self, size, depth):
        """In range, unless it is one of the few that are left to chance."""
        rng, fitting = self.rng, [name for name, top in self.counters.items() if top < size]
        if fitting and rng.random() < 0.6:
            name = rng.choice(fitting)
            return f"{name} + {rng.randrange(-2, size - self.counters[name])}"
        if rng.random() < 0.2:
            return str(rng.randrange(-size, size))
        mask = (1 << size.bit_length() - 1) - 1
        return rng.choices(
            [f"{{}} & {mask}", f"({{}} & {mask}) - 2", f"{{}} % {size}", "{}"], [30, 10, 3, 0.3]
        )[0].format(self.value(depth))

    def element(self, depth):
        name = self.rng.choice(list(SHAPES))
        return f"{name}[{', '.join(self.subscript(size, depth) for size in SHAPES[name])}]"

    def value(self, depth):
        rng = self.rng
        if depth <= 0 or rng.random() < 0.2:
            return rng.choice(["u", "v", "w", "n", *self.counters, *self.counters, str(rng.randrange(9))])
        if rng.random() < 0.45:
            return f"int({self.element(depth - 1)})"
        forms = [
            "({} + {})",
            "({} - {})",
            "({} ^ {})",
            "({} & {})",
            "({} | {})",
            "min({}, {})",
            "max({}, {})",
            "abs({})",
        ]
        forms += [
            "(-{})",
            "(~{})",
            "({} >> 1)",
            "({} << ({} & 3))",
            "({} >> ({} & 7))",
            "({} * {})",
            "int(TABLE[{} & 63])",
        ]
        forms += [
            "({} or {})",
            "({} and {})",
            "int({} < {})",
            "({} if {} & 1 else {})",
            "({} // ({} | 1))",
            "find(b, {})",
        ]
        form = rng.choices(forms, [8, 6, 4] + [2] * (len(forms) - 5) + [0.5, 0.7])[0]
        return form.format(*(self.value(depth - 1) for _ in range(form.count("{}"))))

    def stored(self, array, depth):
        """A value that is wrapped to the array's dtype, or an element of it, whose sums wrap unseen."""
        if self.rng.random() < 0.2:
            return f"{array}[{', '.join(self.subscript(size, 1) for size in SHAPES[array])}]"
        return f"np.{DTYPES[array]}(np.int64({self.value(depth)} & 0xFFFFFFFF))"

    def test(self):
        rng = self.rng
        forms = ["{} < {}", "{} >= {}", "{} & 3 == 1", "{} != {}", "{} & 1", "0 <= {} < {}", "not {} & 2"]
        parts = [rng.choice(forms).format(self.value(2), self.value(1)) for _ in range(rng.choice([1, 1, 2]))]
        return rng.choice([" and ", " or "]).join(parts)

    def add(self, indent, text):
        self.lines.append("    " * indent + text)

    def block(self, indent, *, looping=False):
        for _ in range(self.rng.randint(1, 3)):
            self.statement(indent, looping)

    def statement(self, indent, looping):
        rng, name = self.rng, self.rng.choice("uvw")
        nests = indent < 5 and len(self.lines) < 18
        kinds = {"set": 3, "store": 5, "swap": 0.5, "slice": 0.3, "float": 3 * self.floats, "leave": looping}
        kinds |= {
            "if": 2 * nests,
            "for": 8 * nests / indent**2,
            "while": nests / indent,
            "sum": self.floats * nests * 2,
        }
        match rng.choices(list(kinds), list(kinds.values()))[0]:
            case "set":
                self.add(
                    indent,
                    rng.choice(
                        [f"{name} = ({self.value(3)} & 1023) - 500", f"{name} += int({self.element(1)})"]
                    ),
                )
            case "store":
                place = self.element(2)
                self.add(indent, f"{place} {rng.choice(['=', '=', '+=', '^='])} {self.stored(place[0], 3)}")
            case "swap":
                first, second = (f"a[{name} & 15]", f"a[{self.subscript(16, 0)}]")
                self.add(indent, f"{first}, {second} = {second}, {first}")
            case "slice":
                self.add(
                    indent,
                    rng.choice(
                        ["a[2:7] = a[:5]", f"t[{name} & 7 : 12] = {self.stored('t', 1)}", "c[1] = t[::-4]"]
                    ),
                )
            case "float":
                at = f"f[{self.subscript(18, 1)}]"
                self.add(
                    indent,
                    rng.choice([f"g += {at}", f"{at} = g * 0.75", f"w += int({at} < g)", f"{at} -= g"]),
                )
            case "sum":
                self.add(
                    indent,
                    f"for p in unroll(range({rng.choice([2, 5, 9, 'n & 7'])}), by={rng.randint(1, 2)}):",
                )
                self.add(
                    indent + 1, rng.choice(["s = f[p]", "last = s = f[p]", "s, u = f[p], int(b[p % 6])"])
                )
                self.add(indent + 1, f"for q in range({rng.choice([2, 4, 'p', 'a[p] & 3'])}):")
                self.add(
                    indent + 2,
                    f"{rng.choice(['s', 's', 'f[p]'])} += f[{rng.choice(['p + q', 'p', 'q + 9'])}]",
                )
                self.add(indent + 1, f"{rng.choice(['f[p]', 'f[p]', 'f[p + 1]', 'f[3]', 'g'])} = s")
            case "leave":
                self.add(indent, f"if {self.test()}:")
                self.add(indent + 1, rng.choice(["break", "continue"]))
            case "if":
                self.add(indent, f"if {self.test()}:")
                self.block(indent + 1, looping=looping)
                if rng.random() < 0.5:
                    self.add(indent, "else:")
                    self.block(indent + 1, looping=looping)
            case kind:
                self.loop(indent, kind)

    def loop(self, indent, kind):
        rng, name, top = self.rng, f"i{self.loops}", self.rng.randint(2, 6)
        self.loops += 1
        if kind == "while":
            self.add(indent, f"{name} = 0")
            self.add(indent, f"while {name} < {top} and ({self.test()}):")
            self.add(indent + 1, f"{name} += 1")
        else:
            spans = [f"range({top})"] * 4 + [f"reversed(range({top}))", f"range({top}, 0, -2)"]
            spans += [f"range({self.value(1)} & 1, min({self.value(2)}, {top}))"] * 3
            span = rng.choice(spans)
            self.add(
                indent,
                f"for {name} in {f'unroll({span}, by={rng.randint(2, 3)})' if rng.random() < 0.1 else span}:",
            )
        self.counters[name] = top
        self.block(indent + 1, looping=True)
        del self.counters[name]


def program_source(seeds):
    """One procedure, in which the register `seed` chooses a program. They share the cost of building a socket."""
    lines = []
    for seed in seeds:
        writer = Writer(seed)
        writer.loop(1, "for")
        writer.block(1)
        lines += [
            f"    {'elif' if lines else 'if'} seed == {seed}:",
            *(f"    {line}" for line in writer.lines),
        ]
    return HEAD + "\n".join(lines) + "\n" + TAIL


def loaded(source, path):
    """The module of `source`, which a procedure needs to find in a file."""
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    # Not by the loader, whose cache of bytecode would take a file that was rewritten within a second for the old one.
    exec(compile(source, path, "exec"), vars(module := importlib.util.module_from_spec(spec)))
    return module
