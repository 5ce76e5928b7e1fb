"""Calls the Verilog modules of blocks.v: one from a kernel, one from the graph, and one from a procedure."""

import math

import numpy as np

from tilewright.hls import Complex, Signed, Unsigned, cast, design, gather, kernel, procedure, verilog

BLOCK = 8


@verilog("blocks.v", latency=2, clock="clk", enable="ce", parameters={"BITS": 16})
def product(a: Signed(16), b: Signed(16)) -> dict(p=Signed(32)):
    return a * b


@verilog(
    "blocks.v",
    latency=17,
    clock="clk",
    reset="rst",
    valid=("in_valid", "out_valid"),
    ready=("in_ready", "out_ready"),
)
def root(square: Unsigned(32)) -> dict(side=Unsigned(16)):
    return math.isqrt(square)


@verilog("blocks.v", latency=1, clock="clk")
def ones(word: Unsigned(16)) -> dict(count=Unsigned(5)):
    return word.bit_count()


@kernel
def power(z):
    return cast(product(z.real, z.real) + product(z.imag, z.imag), Unsigned(32))


@procedure
def busiest(words: Unsigned(16)[BLOCK]) -> Unsigned(5):
    most = 0
    for word in words:
        most = max(most, ones(word))
    return most


def reference(x):
    magnitudes = np.sqrt((x**2).sum(axis=1)).astype(np.int64)
    return np.bitwise_count(magnitudes).reshape(-1, BLOCK).max(axis=1)


@design(reference=reference)
def own_modules(x: Complex[Signed(16)]):
    return busiest(gather(root(power(x)), BLOCK))
