"""The block in NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tilewright.generators.conv.reference import Array, conv_layer, round_shift, round_twice, scaling_of


def bottleneck(data: Mapping[str, Array], settings: Mapping[str, int], stride: int) -> Array:
    def layer(x: Array, name: str, **options: Any) -> Array:
        return conv_layer(
            x, data["w" + name], data["bias" + name], **scaling_of(data, settings, name), **options
        )

    def scaled(value: Array, name: str) -> Array:
        return round_twice(value, settings[f"{name}_multiplier"], settings[f"{name}_exponent"])

    x, main_zero, skip_zero = data["x"], settings.get("main_zero", 0), settings.get("skip_zero", 0)
    a = layer(x, "1", relu=1)
    b = layer(a, "2", relu=1, stride=stride, padding=(1, 1, 1, 1))
    c = layer(b, "3", relu=0, y_zero=main_zero).astype(np.int64)
    skip = (layer(x, "_skip", relu=0, stride=stride, y_zero=skip_zero) if "w_skip" in data else x).astype(
        np.int64
    )
    if "shift4" in settings:
        y = round_shift(c * settings["main_scale"] + skip * settings["skip_scale"], settings["shift4"])
    else:
        total = scaled(c - main_zero << 20, "main") + scaled(skip - skip_zero << 20, "skip")
        y = scaled(total, "sum") + settings["y_zero"]
    return np.clip(y, 0, 255).astype(np.uint8)
