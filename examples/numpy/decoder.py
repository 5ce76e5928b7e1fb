"""One token of a GPT-2 language model. The weights stay in memory, and the keys and values are changed in place."""

import math

import numpy as np


def norm(x, gain, bias):
    centred = x - x.mean()
    return centred / np.sqrt(np.mean(centred * centred) + 1e-5) * gain + bias


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x * x * x)))


def decoder(
    token,
    place,
    keys,
    values,
    words,
    places,
    gains,
    biases,
    w_in,
    b_in,
    w_out,
    b_out,
    w_up,
    b_up,
    w_down,
    b_down,
):
    layers, heads, _, width = keys.shape
    x = words[token] + places[place]
    for n in range(layers):
        q, k, v = (norm(x, gains[2 * n], biases[2 * n]) @ w_in[n] + b_in[n]).reshape(3, heads, width)
        keys[n, :, place] = k
        values[n, :, place] = v
        scores = np.einsum("hd,htd->ht", q, keys[n, :, : place + 1]) / math.sqrt(width)
        grown = np.exp(scores - scores.max(axis=1, keepdims=True))
        mixed = np.einsum("ht,htd->hd", grown, values[n, :, : place + 1]) / grown.sum(axis=1, keepdims=True)
        x = x + mixed.ravel() @ w_out[n] + b_out[n]
        x = x + gelu(norm(x, gains[2 * n + 1], biases[2 * n + 1]) @ w_up[n] + b_up[n]) @ w_down[n] + b_down[n]
    return np.argmax(words @ norm(x, gains[-1], biases[-1]))


def example(rng):
    layers, heads, size, length = 2, 4, 256, 32
    shapes = {
        "keys": (layers, heads, length, size // heads),
        "values": (layers, heads, length, size // heads),
        "words": (2000, size),
        "places": (length, size),
        "gains": (2 * layers + 1, size),
        "biases": (2 * layers + 1, size),
    }
    for name, (rows, columns) in {"in": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}.items():
        shapes |= {f"w_{name}": (layers, rows * size, columns * size), f"b_{name}": (layers, columns * size)}
    arrays = {name: rng.standard_normal(shape, np.float32) / 16 for name, shape in shapes.items()}
    return arrays | {"gains": 1 + arrays["gains"], "token": 77, "place": 20}
