"""Folds layers that only move data into the layers that read it."""

from dataclasses import replace

import numpy as np

from tilewright.formats.networks import layers
from tilewright.formats.networks.layers import Activation, Layer, Network


def fold(network: Network) -> dict[Layer, Layer]:
    """For each layer that is still needed, in order, what to run in its place."""
    makers = {layer.output: layer for layer in network.layers}
    folded, needed = {}, {network.y}
    for layer in reversed(network.layers):
        if layer.output in needed:
            folded[layer] = _unshuffled(_padded(layer, makers), makers)
            needed |= set(folded[layer].inputs)
    return dict(reversed(folded.items()))


def _padded(layer: Layer, makers: dict[Activation, Layer]) -> Layer:
    """A convolution pads its own input, if that is with a real 0."""
    pad = makers.get(layer.x)
    if not (isinstance(layer, layers.Conv) and isinstance(pad, layers.Pad)):
        return layer
    if any(pad.widths[0] + pad.widths[3]) or pad.fill != layer.x.zero or not pad.x.same_steps(layer.x):
        return layer
    window, (top, bottom), (left, right) = layer.window, *pad.widths[1:3]
    before = window.before[0] + top, window.before[1] + left
    after = window.after[0] + bottom, window.after[1] + right
    return _padded(
        replace(layer, inputs=pad.inputs, window=replace(window, before=before, after=after)), makers
    )


def _unshuffled(layer: Layer, makers: dict[Activation, Layer]) -> Layer:
    """A dense layer on a whole transposed map takes the map as it was, with its weights in that order."""
    if not isinstance(layer, layers.Dense) or layer.weights.shape[1] != layer.x.size:
        return layer
    maker = makers.get(layer.x)
    while isinstance(maker, layers.Reshape):
        maker = makers.get(maker.x)
    if not isinstance(maker, layers.Transpose) or not maker.x.same_steps(layer.x):
        return layer
    weights = layer.weights.reshape(-1, *maker.output.shape).transpose(0, *np.argsort(maker.order) + 1)
    return replace(layer, inputs=maker.inputs, weights=weights.reshape(layer.weights.shape))
