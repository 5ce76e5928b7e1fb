import cv2
import numpy as np
import pytest

from tilewright import flow
from tilewright.errors import CompileError
from tilewright.hls import Video, design, register
from tilewright.hls.library.vision import BYTE, threshold

KINDS = ["binary", "binary_inv", "trunc", "tozero", "tozero_inv"]
LEVEL = register("level", BYTE)


@design
def thresholds(x: Video(BYTE)):
    return {kind: threshold(x, LEVEL, kind, 200) for kind in KINDS}


@pytest.mark.parametrize("level", [0, 100, 255])
def test_thresholds_equal_opencv(level):
    x = np.arange(256, dtype=np.uint8).reshape(8, 32)
    result = flow.sim(thresholds, {"x": x}, {"level": level}, simulator="icarus", stall=0.3)
    assert result.passed
    for kind in KINDS:
        assert np.array_equal(
            result.outputs[kind], cv2.threshold(x, level, 200, getattr(cv2, f"THRESH_{kind.upper()}"))[1]
        )


def test_an_unknown_kind_lists_the_known():
    with pytest.raises(CompileError, match=r"(?s)no threshold 'otsu'.*Use one of binary, binary_inv"):
        threshold.trace({"value": BYTE, "level": 3, "kind": "otsu"})
