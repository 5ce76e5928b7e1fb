"""The product in NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def matmul(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.int32]:
    """`a @ b` modulo 2^32. Unsigned arithmetic wraps by definition, and its low bits are the signed sum's."""
    return (a.astype(np.uint32) @ np.asfortranarray(b.astype(np.uint32))).astype(np.int32)
