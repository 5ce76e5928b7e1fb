"""Seeded random dataflow graphs, each with a NumPy reference that is built beside it."""

import random
from dataclasses import dataclass

import numpy as np

from tilewright.hdl.streams import Stage
from tilewright.hls import (
    Platform,
    Register,
    Unsigned,
    Video,
    as_channels,
    bincount,
    cast,
    custom,
    delay,
    downsample,
    feedback,
    gather,
    is_first,
    is_last,
    is_live,
    kernel,
    line,
    merge,
    pingpong,
    place,
    reduce,
    repeat,
    scatter,
    select,
    skip,
    source,
    state,
    status,
    stream_design,
    stretch,
    switch,
    take,
    update,
    upsample,
    window,
)

BYTE = Unsigned(8)


@kernel
def scramble(x, rounds) -> BYTE:
    for _ in range(rounds):
        x = cast(x * x + x * 5 + 3, BYTE) ^ x
    return x


@kernel
def weigh(tokens) -> BYTE:
    return cast(sum((2 * n + 1) * token for n, token in enumerate(tokens.flat)), BYTE)


@kernel
def backwards(tokens):
    return tokens[::-1]


@kernel
def mix(a, b, c=0) -> BYTE:
    return cast(a + 3 * b + 7 * c, BYTE)


@kernel(afresh=True)
def marked(x) -> BYTE:
    return cast(x + 3 * delay(x, 2) + 5 * is_last() + 7 * is_first(), BYTE)


@kernel(lag=1, block=2)
def swap_pairs(x) -> BYTE:
    odd = state(Unsigned(1))
    update(odd, odd ^ is_live())
    return select(odd, x, delay(x, 2))


def loop(x, back):
    y = mix(x, back, is_last())
    return y, y


@dataclass
class Path:
    """A stream, and the function that gives its tokens from the design's input."""

    stream: object
    expect: object

    def then(self, stream, function):
        return Path(stream, lambda x: function(self.expect(x)))


def weighed(groups, axes=1):
    flat = groups.reshape(*groups.shape[:-axes], -1)
    return flat @ (2 * np.arange(flat.shape[-1]) + 1) % 256


def grouped(x, count):
    return x.reshape(*x.shape[:-1], -1, count)


def largest(x, count):
    return np.stack([x[..., first : first + count].max(-1) for first in range(0, x.shape[-1], count)], -1)


def later(x, count):
    return np.concatenate([0 * x[..., :1].repeat(count, -1), x], -1)[..., : x.shape[-1]]


def windows(x, size, padding, stride, fill):
    padded = np.pad(x, (padding[:2], padding[2:]), constant_values=fill)
    rows, columns = (range(0, n - k + 1, step) for n, k, step in zip(padded.shape, size, stride, strict=True))
    return np.array([[padded[y : y + size[0], x : x + size[1]] for x in columns] for y in rows])


class Builder:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.video, self.lanes = rng.random() < 0.6, rng.choice([1, 1, 1, 2])
        self.budget = rng.randint(3, 8)
        self.count = Register("count", 1, rng.choice([4, 9, 40]), 1)
        self.way = Register("way", 0, 1, 0)
        self.settings = {}

    def same_rate(self, path):
        """Some nodes that leave the number of tokens as it was."""
        self.budget -= 1
        kinds = [self.arithmetic, self.fork, self.fork, self.regroup, self.decimate]
        kinds += [
            self.marks,
            self.flushed,
            self.resampled,
            self.switched,
            self.by_channel,
            self.turn,
            self.own,
        ]
        kinds += [self.neighbours, self.neighbours, self.numbered, self.scaled] * self.video
        kinds += [self.stretch] * (self.lanes == 1) + [self.lagging, self.looped] * (
            self.lanes == 1 and not self.video
        )
        return self.rng.choice(kinds)(path) if self.budget >= 0 else path

    def arithmetic(self, path):
        rounds = self.rng.choice([1, 1, 3, 8])

        def expect(x):
            for _ in range(rounds):
                x = (x * x + x * 5 + 3) % 256 ^ x
            return x

        return path.then(scramble(path.stream, rounds), expect)

    def fork(self, path):
        self.same_rate(path)  # an unused branch
        self.budget += 1
        ways = [
            path if self.rng.random() < 0.3 else self.same_rate(path)
            for _ in range(self.rng.choice([2, 2, 3]))
        ]
        joined = mix(*(way.stream for way in ways))
        return Path(
            joined, lambda x: sum(k * way.expect(x) for k, way in zip((1, 3, 7), ways, strict=False)) % 256
        )

    def regroup(self, path):
        count = self.lanes * self.rng.choice([1, 2, 3])
        stream = scatter(backwards(gather(path.stream, count)), lanes=self.lanes)
        return path.then(stream, lambda x: grouped(x, count)[..., ::-1].reshape(x.shape))

    def decimate(self, path):
        count = self.lanes * self.rng.choice([2, 3])
        if self.rng.random() < 0.5:
            slow = path.then(reduce(path.stream, count, op="max"), lambda x: largest(x, count))
        else:
            slow = path.then(weigh(gather(path.stream, count)), lambda x: weighed(grouped(x, count)))
        slow = self.same_rate(slow) if self.lanes == 1 else slow
        return slow.then(repeat(slow.stream, count, lanes=self.lanes), lambda x: x.repeat(count, -1))

    def stretch(self, path):
        fast = self.same_rate(path.then(repeat(path.stream, 2), lambda x: x.repeat(2, -1)))
        return fast.then(reduce(fast.stream, 2, into=BYTE), lambda x: grouped(x, 2).sum(-1) % 256)

    def turn(self, path):
        shape = (2, 3) if self.lanes == 1 else (4, 2)
        stream = pingpong(path.stream, shape, axes=(1, 0))
        return path.then(stream, lambda x: x.reshape(-1, *shape).swapaxes(1, 2).reshape(x.shape))

    def marks(self, path):
        def expect(x):
            marks = np.zeros_like(x)
            marks[..., -1] += 5
            marks[(0, 0) if self.video else (..., 0)] += 7
            return (x + 3 * later(x, 2) + marks) % 256

        return path.then(marked(path.stream), expect)

    def flushed(self, path):
        """A look ahead, with zeros past the end."""
        count = self.rng.choice([1, 2, 5])
        stream = skip(kernel(flush=count)(scramble.function)(path.stream, 0), count)
        return path.then(stream, lambda x: later(x[..., ::-1], count)[..., ::-1])

    def resampled(self, path):
        factor = self.lanes * self.rng.choice([1, 2, 3])
        phase = self.rng.randrange(factor)
        # A phase of 0 would let the length be ragged, and this path come out longer than the others.
        slow = downsample(scatter(gather(path.stream, factor), lanes=self.lanes), factor, phase)
        stream = upsample(slow, factor, lanes=self.lanes)
        return path.then(
            stream, lambda x: (grouped(x, factor)[..., [phase]] * (np.arange(factor) == 0)).reshape(x.shape)
        )

    def switched(self, path):
        way = self.settings.setdefault("way", self.rng.randint(0, 1))
        streams = switch(path.stream, self.way) if self.rng.random() < 0.7 else [path.stream] * 2
        ways = [self.same_rate(Path(stream, path.expect)) for stream in streams]
        return Path(merge([each.stream for each in ways], self.way), ways[way].expect)

    def by_channel(self, path):
        channels = self.rng.choice([2, 4])
        slow = reduce(as_channels(path.stream, channels), 2, op="max")
        stream = as_channels(repeat(slow, 2, lanes=self.lanes), 1)
        return path.then(stream, lambda x: x.reshape(-1, 2, channels).max(1).repeat(2, 0).reshape(x.shape))

    def own(self, path):
        stream = custom(path.stream, lambda: Stage(8 * self.lanes), lambda tokens: tokens, interval=1)
        return path.then(stream, lambda x: x)

    def lagging(self, path):
        return path.then(swap_pairs(path.stream), lambda x: grouped(x, 2)[..., ::-1].reshape(x.shape))

    def looped(self, path):
        initial = [self.rng.randrange(256) for _ in range(self.rng.randint(3, 6))]

        def expect(x):
            y = list(initial)
            for n, token in enumerate(x.flat):
                y.append((token + 3 * y[n] + 7 * (n % x.shape[-1] == x.shape[-1] - 1)) % 256)
            return np.reshape(y[len(initial) :], x.shape)

        return path.then(feedback(loop, path.stream, type=BYTE, initial=initial), expect)

    def numbered(self, path):
        stream = mix(path.stream, line(path.stream, 3), place(path.stream, 5))
        return path.then(
            stream, lambda x: (x + 3 * (np.indices(x.shape)[0] % 3) + 7 * (np.indices(x.shape)[1] % 5)) % 256
        )

    def scaled(self, path):
        axis = self.rng.randint(0, 1) if self.lanes == 1 else 0
        name = ("rows", "columns")[axis]
        large = self.same_rate(path.then(stretch(path.stream, **{name: [2]}), lambda x: x.repeat(2, axis)))
        return large.then(stretch(large.stream, **{name: [0, 1]}), lambda x: x[:, 1::2] if axis else x[1::2])

    def neighbours(self, path, *, shrink=False):
        rng = self.rng
        size, fill, padding = (rng.randint(1, 4), rng.randint(1, 4)), rng.choice([0, 200]), ()
        for side in size:
            before = rng.randrange(side)
            padding += (before, rng.randint(0, side - 1 - before) if shrink else side - 1 - before)
        stride = (rng.randint(1, 3), rng.randint(1, 3)) if shrink else (1, 1)
        stream = weigh(window(path.stream, size, stride=stride, padding=padding, fill=fill))
        return path.then(stream, lambda x: weighed(windows(x, size, padding, stride, fill), 2))

    def folded(self, path):
        """Two branches that meet after a `reduce` by a register, whose value is drawn too."""
        count = self.settings["count"] = self.rng.randint(1, self.count.high)
        self.budget = 3
        ways = [self.turn(self.same_rate(path)), self.same_rate(path)]
        a, b = (
            way.then(reduce(way.stream, self.count, op="max"), lambda x: largest(x, count)) for way in ways
        )
        return Path(mix(a.stream, b.stream), lambda x: (a.expect(x) + 3 * b.expect(x)) % 256)

    def outputs(self):
        x = source("x", Video(BYTE, 864, 64) if self.video else BYTE, lanes=self.lanes)
        start = Path(x, lambda x: x)
        path = self.fork(start)
        while self.budget > 0:
            path = self.same_rate(path)
        outputs = {"y": path}
        if self.video and self.lanes == 1 and self.rng.random() < 0.5:
            outputs["shrunk"] = self.neighbours(path, shrink=True)
        if self.lanes == 1 and self.rng.random() < 0.6:
            outputs["folded"] = self.folded(start)
        if self.rng.random() < 0.3:
            outputs["head"] = path.then(take(path.stream, 3), lambda x: x[..., :3])
        if self.rng.random() < 0.2:
            outputs["counts"] = path.then(bincount(path.stream < 99), self.counted)
        return outputs

    def counted(self, x):
        each = x.reshape(1, -1) if self.video else x
        return np.stack([(each >= 99).sum(-1), (each < 99).sum(-1)], -1)

    def ends(self, outputs):
        ends = {name: output.stream for name, output in outputs.items()}
        return ends | ({"total": status(ends["y"], "sum")} if self.rng.random() < 0.3 else {})

    def design(self, platform=None):
        outputs = self.outputs()
        return stream_design(
            "graph",
            self.ends(outputs),
            platform or Platform(),
            registers=[self.way] * ("way" in self.settings),
            reference=lambda job: {
                name: o.expect(job.inputs["x"].astype(int)) for name, o in outputs.items()
            },
        )
