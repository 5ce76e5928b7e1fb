"""Causal attention with several heads."""

import math

import numpy as np


def softmax(x):
    grown = np.exp(x - x.max(axis=-1, keepdims=True))
    return grown / grown.sum(axis=-1, keepdims=True)


def attention(q, k, v):
    _, length, width = q.shape
    scores = q @ k.transpose(0, 2, 1) / math.sqrt(width)
    place = np.arange(length)
    return softmax(np.where(place[:, None] >= place[None, :], scores, -np.inf)) @ v


def example(rng):
    return {name: rng.standard_normal((3, 80, 64), np.float32) for name in "qkv"}
