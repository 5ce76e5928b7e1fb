"""What quantised outputs stand for: real values, and a classifier's best classes."""

import math

import numpy as np

from tilewright.flow.building import as_accelerator
from tilewright.formats.documents import Json
from tilewright.hls.interface.design import Arrays, Design
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Words

Best = dict[str, list[list[Json]]]
"""By output and then by inference: the `class` and the real `value` of each of the highest scores."""
_BEST = 5


def real_outputs(design: object, outputs: Arrays) -> Arrays:
    """A network's `outputs` with each byte as the float32 that it stands for. Those with no scale stay as they are."""
    steps = {port.name: port.steps for port in as_accelerator(design).design.origin.outputs}
    return {name: _real(y, own) if (own := steps.get(name)) else y for name, y in outputs.items()}


def _real(words: Words, steps: tuple[float, int]) -> Words:
    return (words.astype(np.float32) - np.float32(steps[1])) * np.float32(steps[0])


def best_classes(design: Design, outputs: Arrays) -> Best:
    """Scores are a quantised vector. One with the shape of an input is taken for a signal, as an autoencoder's is."""
    signals, best = {_one_inference(port) for port in design.origin.inputs if port.steps}, Best()
    for port in design.origin.outputs:
        if port.steps and port.name in outputs:
            shape = _one_inference(port)
            if 1 < max(shape) == math.prod(shape) and shape not in signals:
                best[port.name] = [
                    [
                        {"class": int(n), "value": float(row[n])}
                        for n in np.argsort(-row, kind="stable")[:_BEST]
                    ]
                    for row in _real(outputs[port.name], port.steps).reshape(-1, max(shape))
                ]
    return best


def _one_inference(port: Tensor | StreamPort) -> tuple[int, ...]:
    return port.token_shape if isinstance(port, StreamPort) else tuple(size.high for size in port.shape[1:])
