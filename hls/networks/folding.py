"""Rewrites a network's layers as simpler and fewer ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tilewright.formats.networks.layers import Activation, Layer, Network, Reshape, Transpose, needed
from tilewright.hls.networks.lowering import expand, tabulate
from tilewright.hls.networks.operators.joins import Pad
from tilewright.hls.networks.operators.products import Conv, Dense
from tilewright.hls.networks.operators.tables import Tabled

_EVERY_BYTE = np.arange(-128, 128)


def fold(network: Network) -> dict[Layer, int]:
    """The layers to run, in order, each with the number of the one that it stands for."""
    numbers, makers, tables = (
        dict[Layer, int](),
        dict[Activation, Layer](),
        dict[Activation, tuple[Activation, np.ndarray]](),
    )
    for number, whole in enumerate(network.layers):
        for layer in _expanded(whole):
            makers[layer.output] = own = _unshuffled(_padded(_tabulated(layer, tables), makers), makers)
            numbers[own] = number
    kept, _ = needed(list(numbers), [*network.outputs.values(), *(each.after for each in network.state)])
    return {layer: numbers[layer] for layer in kept}


def _expanded(layer: Layer) -> Iterator[Layer]:
    parts = expand(layer)
    for part in parts:
        yield from _expanded(part)
    if not parts:
        yield layer


def _tabulated(layer: Layer, tables: dict[Activation, tuple[Activation, np.ndarray]]) -> Layer:
    """Any function of one value, however many layers it takes, is one table. `tables` has those so far, and of what."""
    varying = {
        each: tables.get(each, (each, _EVERY_BYTE))
        for each in layer.inputs
        if each.constant is None or each.size > 1
    }
    roots = {root for root, _ in varying.values()}
    if (
        len(roots) != 1
        or (root := roots.pop()).size != layer.output.size
        or root.index_bytes + layer.output.index_bytes
    ):
        return layer
    table = tabulate(
        layer,
        *(
            varying[x][1] if x in varying else np.ravel(np.asarray(x.constant, np.int64))
            for x in layer.inputs
        ),
    )
    if table is None:
        return layer
    tables[layer.output] = root, table
    return (
        layer
        if isinstance(layer, Reshape)
        else Tabled(inputs=(root,), output=layer.output, table=table.tolist())
    )


def _padded(layer: Layer, makers: dict[Activation, Layer]) -> Layer:
    """A convolution pads its own input, if that is with a real 0."""
    pad = makers.get(layer.x)
    if not (isinstance(layer, Conv) and isinstance(pad, Pad)):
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
    if not isinstance(layer, Dense) or layer.weights.shape[1] != layer.x.size:
        return layer
    maker = makers.get(layer.x)
    while isinstance(maker, Reshape):
        maker = makers.get(maker.x)
    if not isinstance(maker, Transpose) or not maker.x.same_steps(layer.x):
        return layer
    weights = layer.weights.reshape(-1, *maker.output.shape).transpose(0, *np.argsort(maker.order) + 1)
    return replace(layer, inputs=maker.inputs, weights=weights.reshape(layer.weights.shape))
