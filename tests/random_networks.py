"""Seeded small models over every operator and option that the TFLite reader takes."""

import math

from tflite_models import Model


def random_model(seed, side=16, deepest=70):
    model = Model((1,), seed)
    rng = model.rng

    def number(low, high):
        return int(rng.integers(low, high + 1))

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    def chance(share):
        return bool(rng.random() < share)

    def channels():
        return min(one_of(1, 2, 3, 4, 8, 8, 16, 24, 32, number(1, 70)), deepest)

    def window(x, dilates):
        sizes, same = model.shape(x)[1:3], chance(0.5)
        kernel = [one_of(1, 2, 3, 3, number(1, 10)) for _ in sizes]
        dilation = [one_of(1, 1, 1, 2, 3) if dilates else 1 for _ in sizes]
        if not same:
            kernel = [min(k, (n - 1) // d + 1) for k, n, d in zip(kernel, sizes, dilation, strict=True)]
        options = {"kernel": kernel, "stride": [one_of(1, 1, 1, 2, 2, 3) for _ in sizes], "same": same}
        return options | {"fused": number(0, 3)} | ({"dilation": dilation} if dilates else {})

    def conv(x):
        depth, kind = model.shape(x)[3], one_of("dense", "dense", "depthwise", "depthwise", "grouped")
        options = window(x, True) | {"per_channel": chance(0.8), "bias": chance(0.8), "extreme": chance(0.2)}
        if kind == "depthwise":
            return model.conv(x, depth * one_of(1, 1, 1, 2, 8 if depth < 5 else 1), groups=kind, **options)
        groups = one_of(*(n for n in range(1, 5) if depth % n == 0)) if kind == "grouped" else 1
        return model.conv(x, groups * -(-channels() // groups), groups=groups, **options)

    def pad(x):
        spatial = chance(0.6)
        widths = (
            [[0, 0]]
            + [[number(0, 2), number(0, 3)] for _ in range(2)]
            + [[0, 0] if spatial else [number(0, 3)] * 2]
        )
        x = model.pad(x, widths, None if chance(0.7) else number(-128, 127))
        return conv(x) if chance(0.5) else x

    def add(x):
        shape = model.shape(x)
        if chance(0.25):
            size = one_of(shape, shape[-1:])
            other = model.activation(size, rng.uniform(0.005, 0.05), data=rng.integers(-128, 128, size))
        else:
            other = x if chance(0.1) else model.conv(x, shape[3], one_of((1, 1), (3, 3)), fused=number(0, 3))
        return model.add(x, other, number(0, 3))

    def dense(x):
        length = one_of(None, model.shape(x)[3])
        x = model.dense(x, channels(), length, fused=number(0, 3), per_channel=chance(0.4), bias=chance(0.8))
        return model.reshape(x, (1, 1, *model.shape(x)))

    def concatenate(x):
        return model.concatenate(
            [x, model.pool(x, "MAX", (2, 2), (1, 1), same=True), x][: number(2, 3)], number(1, 3)
        )

    def mean(x):
        if chance(0.5):
            return model.mean(x, one_of([1, 2], [2, 1], [1], [2], [3], [2, 3]), keep=True)
        return model.reshape(model.mean(x, [1, 2]), (1, 1, 1, model.shape(x)[3]))

    layers = [
        *[conv] * 5,
        *[lambda x: model.pool(x, one_of("MAX", "AVERAGE"), **window(x, False))] * 2,
        *[add] * 2,
        pad,
        dense,
        mean,
        concatenate,
        lambda x: model.unary(x, one_of("QUANTIZE", "RELU", "RELU6", "LEAKY_RELU")),
        lambda x: model.transpose(x, [0, *(1 + rng.permutation(3)).tolist()]),
        lambda x: model.softmax(x, one_of(1.0, 0.5, 4.0)) if math.prod(model.shape(x)[:3]) < 20 else conv(x),
    ]
    shape, first = (number(1, side), number(1, side), channels()), chance(0.2)
    unsigned = chance(0.2)
    x = model.x = model.activation(
        (1, shape[2], *shape[:2]) if first else (1, *shape),
        rng.uniform(0.01, 0.1),
        dtype="uint8" if unsigned else "int8",
    )
    x = model.unary(x, "QUANTIZE") if unsigned else x
    x = model.transpose(x, [0, 2, 3, 1]) if first else x
    for _ in range(number(2, 4)):
        if math.prod(model.shape(x)) < 20_000 and model.shape(x)[3] < 100:
            x = one_of(*layers)(x)
    if chance(0.25):
        x = model.softmax(
            model.dense(x, number(2, 40)) if math.prod(model.shape(x)) < 1000 else model.mean(x, [1, 2])
        )
    if chance(0.2):
        model.unary(x, "QUANTIZE", "uint8")
    return model
