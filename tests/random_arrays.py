"""Random programs on whole arrays: views, broadcasts, stores that overlap, reductions, and loops round them.

Each line is tried on NumPy as it is drawn. Floats are never summed, so every result must be equal bit for bit.
"""

import copy
import random
import warnings

import numpy as np
from random_programs import loaded

DTYPES = [np.int32, np.int16, np.uint8, np.int64, np.float32, np.int8, np.float32]


class Drawer:
    def __init__(self, seed):
        self.rng, data = random.Random(seed), np.random.default_rng(seed)
        self.sides = [self.rng.choice([2, 3, 4, 5, 7, 9, 26]), self.rng.randint(2, 6), self.rng.randint(2, 3)]
        self.example = {"k": self.rng.randint(1, 2)}
        for name in "abc":
            shape = self.rng.choices(self.sides, k=self.rng.choice([1, 2, 2, 2, 3]))
            shape = shape if np.prod(shape) < 800 else shape[:2]
            self.example[name] = (
                (data.integers(-90, 90, shape) / 4).astype(np.int16).astype(self.rng.choice(DTYPES))
            )
        self.lines, self.counters = [], ["k"]
        self.names, self.rebound = copy.deepcopy(self.example), set()

    def value(self, text):
        with warnings.catch_warnings(action="ignore"):
            return eval(text, {"np": np}, self.names)

    def array(self):
        return self.rng.choice([name for name, value in self.names.items() if np.ndim(value)])

    def cut(self, length, wanted=None):
        """A slice, of `wanted` elements if that is given."""
        pick = self.rng.choice
        if wanted is None:
            return pick([":", ":", "1:", ":-1", "::-1", "::2", "1:-1", "-2:", "-2::-2"])
        first = self.rng.randint(0, length - wanted)
        if length - wanted > 2 and self.rng.random() < 0.3:
            return f"{(counter := pick(self.counters))} : {counter} + {wanted}"
        backward = f"{first + wanted - 1}:{first - 1 if first else ''}:-1"
        return pick([":" if wanted == length else f"{first}:{first + wanted}"] * 3 + [backward])

    def view(self):
        text = self.array()
        for _ in range(self.rng.randint(0, 2)):
            shape = self.value(text).shape
            keys = [self.cut(length) for length in shape]
            if len(shape) > 1 and self.rng.random() < 0.3:
                keys[self.rng.randrange(len(keys))] = self.rng.choice(["0", "-1", f"{self.counters[-1]} % 2"])
            is_given = text in self.example and text not in self.rebound
            forms = [f"{text}[{', '.join(keys)}]"] * 5 + [f"{text}.T", f"np.flip({text}, -1)"]
            text = self.rng.choice([*forms, f"{text}.swapaxes(0, -1)", f"{text}.reshape(-1)"][: 8 + is_given])
        return text

    def leaf(self, shape):
        """A view that broadcasts to `shape`."""
        for _ in range(8):
            own = self.value(text := self.array() + self.rng.choice(["", "", ".T"])).shape
            pairs = list(zip(own[::-1], shape[::-1], strict=False))[::-1]
            if all(length >= wanted for length, wanted in pairs) or self.rng.random() < 0.3:
                keys = [self.cut(length, wanted if length >= wanted else 1) for length, wanted in pairs]
                return f"{text}[{', '.join(['0'] * (len(own) - len(pairs)) + keys)}]"
        return f"np.arange({shape[-1]})" if shape else "k"

    def expression(self, shape, depth):
        pick = self.rng.choice
        if not depth or self.rng.random() < 0.15:
            return self.leaf(shape)
        x, y = (self.expression(shape, depth - 1) for _ in "xy")
        forms = [f"({x} {pick('++-*')} {y})"] * 5 + [
            f"({x} {pick('+-*')} {pick(['2', '3', *self.counters])})"
        ]
        forms += [f"np.where({x} {pick(['<', '>=', '!='])} {y}, {self.leaf(shape)}, {y})", f"abs({x})"]
        forms += [f"np.{pick(['maximum', 'minimum'])}({x}, {y})", f"np.clip({x}, 1, 9)"]
        forms += [f"({x} {pick(['&', '^', '//', '%'])} {y})", f"({x} >> 1)"] * self.are_whole(x, y)
        forms += [f"np.roll({x}, {pick(['1', '-2', *self.counters])}, -1)"]
        if len(shape) < 3:
            axis, length = self.rng.randint(0, len(shape)), pick(self.sides)
            wide = self.filling((*shape[:axis], length, *shape[axis:]), depth - 1)
            names = ["max", "min", "argmax", "argmin", *["sum"] * 4 * self.are_whole(wide)]
            forms += [f"{wide}.{pick(names)}(axis={axis})"] * 4
        if len(shape) == 2:
            left, right = self.filling((shape[0], length), 0), self.filling((length, shape[1]), depth - 1)
            forms += [f"({left} @ {right})"] * 3 * self.are_whole(left, right)
        if shape:
            full = self.filling(shape, depth - 1)
            forms += [
                f"np.cumsum({full}, {self.rng.randrange(len(shape))})",
                f"np.pad({full}, 1, 'edge')[{'2:, ' * len(shape)}]",
            ]
            forms += [f"np.concatenate([{full}[1:], {self.filling(shape, 0)}[:1]])"]
            forms += [f"{full}[({self.filling(shape[:1], 0)} > 0) * {shape[0] - 1}]"]
        return pick(forms)

    def filling(self, shape, depth):
        text = self.expression(shape, depth)
        return text if np.shape(self.value(text)) == shape else f"np.broadcast_to({text}, {shape})"

    def are_whole(self, *texts):
        return all(np.asarray(self.value(text)).dtype.kind in "iu" for text in texts)

    def statement(self, looped):
        pick, target = self.rng.choice, self.view()
        shape, dtype = self.value(target).shape, self.value(target).dtype
        if 0 in shape:
            return f"{target}[...] = 1"
        value = self.filling(shape, self.rng.randint(0, 2))
        if dtype.kind != "f" and not self.are_whole(value):
            value = f"np.clip({value}, 0, 99)"
        cast = value if self.value(value).dtype == dtype else f"{value}.astype(np.{dtype})"
        forms = [f"{target}[...] = {value}", f"{target}[...] {pick('+-*')}= {cast}"] * 2
        forms += [f"{target}[{self.filling(shape, 0)} > 2] = {pick(self.counters)}"]
        if looped:
            own = self.value(name := self.array())
            self.rebound.add(name)
            again = f"({name} + ({self.filling(own.shape, 1)} > 0) * 3).astype(np.{own.dtype})"
            return pick([*forms, f"{name} = {again}", f"{name} = {name}[::-1].copy()"])
        return pick(
            [*forms, *[f"x{len(self.lines)} = {each}" for each in (*[f"{value}.copy()"] * 3, target)]]
        )

    def block(self, depth):
        inner = []
        if depth < 2 and self.rng.random() < 0.3:
            head = f"if {self.leaf(())} > 0:"
            if self.rng.random() < 0.7:
                self.counters.append(counter := f"i{len(self.counters)}")
                head, self.names[counter] = f"for {counter} in range({self.rng.choice(['2', '3', 'k'])}):", 0
            inner = [f"    {line}" for _ in range(self.rng.randint(1, 2)) for line in self.block(depth + 1)]
            self.counters = self.counters[: -1 if head.startswith("for") else None]
        return [head, *inner] if inner else [self.statement(looped=depth > 0)]

    def source(self):
        while len(self.lines) < 5:
            names = copy.deepcopy(self.example)
            try:
                lines = [*self.lines, *self.block(0)]
                with warnings.catch_warnings(action="error"):
                    exec("\n".join(lines), {"np": np}, names)
            except (ValueError, IndexError, TypeError, AttributeError, OverflowError, RuntimeWarning):
                self.counters = ["k"]
            else:
                self.lines, self.names = lines, names
        results = ", ".join(name for name, value in self.names.items() if np.ndim(value) and value.size)
        body = "".join(f"    {line}\n" for line in [*self.lines, f"return {results}"])
        return f"import numpy as np\n\ndef drawn(k, a, b, c):\n{body}"


def random_arrays(seed, folder):
    """A plain function, and its example."""
    drawer = Drawer(seed)
    return loaded(drawer.source(), folder / f"arrays{seed}.py").drawn, drawer.example
