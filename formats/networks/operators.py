"""The operators that the readers know, by their names in each format. `hls/networks/operators` fills the tables."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

Reading = TypeVar("Reading", bound=Callable[..., Any])


class TfliteForm(NamedTuple):
    read: Callable[..., Any]
    """Takes a `TfliteOperator`, and gives a layer, several, or None."""
    inputs: tuple[int, float]
    outputs: tuple[int, float]
    """The least and the most of each."""


class OnnxForm(NamedTuple):
    read: Callable[..., Any]
    """Takes the `OnnxGraph`, the node and its first input, and gives its output, or a list of them."""
    attributes: Sequence[str]
    """Those that `read` obeys, or that cannot change its result. Any other is refused."""


TFLITE_OPERATORS: dict[str, TfliteForm] = {}
ONNX_OPERATORS: dict[str, OnnxForm] = {}


def reads_tflite(
    *names: str, inputs: tuple[int, float] = (1, 1), outputs: tuple[int, float] = (1, 1)
) -> Callable[[Reading], Reading]:
    def register(read: Reading) -> Reading:
        TFLITE_OPERATORS.update(dict.fromkeys(names, TfliteForm(read, inputs, outputs)))
        return read

    return register


def reads_onnx(*names: str, attributes: Sequence[str] = ()) -> Callable[[Reading], Reading]:
    def register(read: Reading) -> Reading:
        ONNX_OPERATORS.update(dict.fromkeys(names, OnnxForm(read, attributes)))
        return read

    return register
