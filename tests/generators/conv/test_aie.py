import numpy as np
import pytest

from tilewright.errors import InputError
from tilewright.generators.conv import aie


def test_activations_lie_at_their_offsets():
    x = np.arange(3 * 5 * 16).reshape(3, 5, 16)
    row, column, channel = np.indices(x.shape)
    assert np.array_equal(aie.to_ycxc8(x)[((row * 2 + channel // 8) * 5 + column) * 8 + channel % 8], x)
    assert np.array_equal(aie.from_ycxc8(aie.to_ycxc8(x), x.shape), x)


def test_weights_lie_at_their_offsets():
    w = np.arange(16 * 24 * 3 * 2).reshape(16, 24, 3, 2)
    o, i, y, x = np.indices(w.shape)
    assert np.array_equal(
        aie.to_oiyxi8o8(w)[(((o // 8 * 3 + i // 8) * 3 + y) * 2 + x) * 64 + i % 8 * 8 + o % 8], w
    )
    assert np.array_equal(aie.from_oiyxi8o8(aie.to_oiyxi8o8(w), w.shape), w)


def test_other_channel_counts_are_refused():
    with pytest.raises(InputError, match="Pad 3 to 8"):
        aie.to_ycxc8(np.zeros((2, 2, 3)))
