"""A small build and a small job of every shipped design."""

import functools

import pytest

from tilewright import flow

SMALL = {
    "gemm": ({"dtype": "int8", "macs": 2, "tile": 4}, {"m": 5, "n": 7, "k": 3}),
    "farrow": ({}, {"tokens": 151}),
    "fir": ({"taps": [3, -700, 0, 20000, 9]}, {"tokens": 151}),
    "fft": ({"n": 8, "shift": 3}, {"tokens": 19}),
    "dft": ({"n": 4, "ssr": 2}, {"tokens": 37}),
    "color_detect": ({"pixels": 2}, {"height": 5, "width": 29}),
    "conv": (
        {"macs": 8, "max_kernel": 3, "max_row": 256, "max_filter": 256},
        {"height": 4, "width": 5, "in_channels": 3, "out_channels": 7, "pad_value": -3, "shift": 9},
    ),
    "bottleneck": (
        {"macs": 40, "bus": 32, "channels": 19, "mid_channels": 6, "max_width": 7},
        {"height": 4, "width": 3, "shift1": 8, "shift2": 8, "shift3": 8},
    ),
}


@functools.cache
def small(name, socket="axi", **more):
    """The accelerator, with DMA if it needs that, and the settings of its job."""
    parameters, settings = SMALL[name]
    return flow.build(name, parameters | more, socket=socket, dma=True), settings


def every_design(*quick):
    """All shipped names, of which only `quick` run by default. A design that `SMALL` lacks fails."""
    return [pytest.param(n, marks=[] if n in quick else [pytest.mark.full]) for n in flow.list_designs()]


def small_network(folder):
    """The file of a TFLite model with a convolution and a dense layer."""
    pytest.importorskip("tflite_micro")
    from tflite_models import RELU, Model

    model = Model((1, 6, 6, 2), scale=0.05)
    model.softmax(model.dense(model.conv(model.x, 8, (3, 3), fused=RELU), 5))
    return model.save(folder / "spotter.tflite")
