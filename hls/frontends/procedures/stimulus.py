"""Random data for a procedure that faults on data over the whole range, as most do that use it for subscripts."""

from collections.abc import Iterator, Mapping

import numpy as np

from tilewright.hls.values.types import Type, Words

_LIMITS, _SMALL = (4096, 256, 64, 16, 4, 2), 16


def tamer(
    drawn: Mapping[str, Words], types: Mapping[str, Type]
) -> Iterator[tuple[bool, dict[str, Words], dict[str, str]]]:
    """Data made from `drawn`: below ever lower limits, then also above zero, and then also in ascending order.

    Each comes with whether its integers are small, and with a description of each array. No array holds only one value.
    """
    tried: list[dict[str, str]] = [{}]
    for least, ordered in ((0, False), (1, False), (1, True)):
        for limit in _LIMITS:
            arrays, data = dict(drawn), {}
            for name, array in drawn.items():
                if types[name].is_float and least:
                    arrays[name], data[name] = np.abs(array), "random, positive"
                elif not types[name].is_float and (least or types[name].signed or limit <= types[name].high):
                    most = max(min(limit - 1, types[name].high), least)
                    arrays[name] = (array.astype(object) % (most + 1 - least) + least).astype(array.dtype)
                    data[name] = f"random, from {least} to {most}"
                if ordered:
                    arrays[name] = np.sort(arrays[name], axis=None).reshape(array.shape)
                    data[name] += ", ascending"
            legal = all(types[name].is_float or arrays[name].max() <= types[name].high for name in drawn)
            if legal and data not in tried and all(map(_varies, arrays.values())):
                tried.append(data)
                yield limit <= _SMALL, arrays, data


def _varies(array: Words) -> bool:
    return bool(array.any() if array.size == 1 else (array != array.flat[0]).any())
