"""A quantised network, whichever file it came from. Maps are (1, height, width, channels).

Each layer checks itself when it is made, and raises `Unsupported` with the reason.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np

from tilewright.errors import InputError

Pair = tuple[int, int]
Clip = tuple[float, float]
UNCLIPPED: Clip = (-math.inf, math.inf)
MOST_ELEMENTS = 1 << 27
MOST_SOFTMAX = 4095
"""A longer row could overflow TFLite's 32-bit sum of exponentials."""


class Unsupported(Exception):
    """Why a layer cannot be run."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unsupported(otherwise)


@dataclass(frozen=True, eq=False)
class Activation:
    """An array of bytes, each of which stands for `scale` x (byte - `zero`)."""

    name: str
    shape: tuple[int, ...]
    scale: float
    zero: int
    signed: bool = True
    constant: np.ndarray | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        require(all(n > 0 for n in self.shape), f"{self.name} has the shape {self.shape}; fix every size")
        require(self.size <= MOST_ELEMENTS, f"{self.name} has over {MOST_ELEMENTS:,} values")
        require(0 < self.scale < math.inf, f"{self.name} has the scale {self.scale}")
        require(0 <= self.zero + 128 * self.signed < 256, f"{self.name} has the zero point {self.zero}")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def same_steps(self, other: "Activation") -> bool:
        return (self.scale, self.zero, self.signed) == (other.scale, other.zero, other.signed)


@dataclass(frozen=True)
class Window:
    """How a kernel slides over a map. Each pair is (down, across)."""

    size: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    before: Pair = (0, 0)
    after: Pair = (0, 0)

    def __post_init__(self) -> None:
        require(
            min(*self.size, *self.stride, *self.dilation) > 0 <= min(*self.before, *self.after),
            "its kernel, strides and dilations must be above 0, and its padding at least 0",
        )

    def reach(self, axis: int) -> int:
        return (self.size[axis] - 1) * self.dilation[axis] + 1

    def places(self, shape: Sequence[int]) -> Pair:
        """The height and width of the result, for a map of `shape`."""
        require(len(shape) == 4 and shape[0] == 1, f"it takes one 2-D map, not the shape {tuple(shape)}")
        down, across = (
            (shape[1 + n] + self.before[n] + self.after[n] - self.reach(n)) // self.stride[n] + 1
            for n in (0, 1)
        )
        return down, across

    def keeping(self, shape: Sequence[int]) -> "Window":
        """With `SAME` padding, whose odd row and column go at the bottom and right."""
        self.places(shape)
        down, across = (max(self.reach(n) - 1 - (shape[1 + n] - 1) % self.stride[n], 0) for n in (0, 1))
        before = down // 2, across // 2
        return Window(self.size, self.stride, self.dilation, before, (down - before[0], across - before[1]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer:
    inputs: tuple[Activation, ...]
    output: Activation
    clip: Clip = UNCLIPPED
    """A fused ReLU or the like, as the real values that it lets through."""
    takes_unsigned: ClassVar[bool] = False

    def __post_init__(self) -> None:
        require(self.output.constant is None, f"its output, {self.output.name}, is a constant")
        for each in (*self.inputs, self.output):
            require(each.signed or self.takes_unsigned, f"{each.name} is uint8")
        wanted = self.shape()
        if wanted is not None:
            require(wanted == self.output.shape, f"it gives the shape {wanted}, not {self.output.shape}")

    def shape(self) -> tuple[int, ...] | None:
        """Checks what is particular to the layer, and gives the shape of its result if only one will do."""
        return self.x.shape

    @property
    def x(self) -> Activation:
        return self.inputs[0]

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()

    @property
    def macs(self) -> int:
        return 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Weighted(Layer):
    weights: np.ndarray
    """int8, with the output channels first."""
    scales: np.ndarray
    """The real value of one step of the weights: one for all output channels, or one for each."""
    bias: np.ndarray
    """In steps of the input's scale times the weights'."""

    def check_channels(self) -> int:
        count = len(self.weights)
        require(len(self.scales) in (1, count), f"it has {len(self.scales)} scales for {count} channels")
        require((self.scales >= 0).all() and np.isfinite(self.scales).all(), "a weight scale is not a size")
        require(self.bias.shape == (count,), f"it has {self.bias.size} biases for {count} channels")
        return count

    @property
    def macs(self) -> int:
        return self.output.size * self.weights[0].size


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(Weighted):
    """Weights are (outputs, height, width, inputs of a group). With one input in a group, it is depthwise."""

    window: Window

    def shape(self) -> tuple[int, ...]:
        places, count = self.window.places(self.x.shape), self.check_channels()
        require(
            self.x.shape[3] % self.weights.shape[3] == 0 and count % self.groups == 0,
            f"weights of shape {self.weights.shape} do not suit {self.x.shape[3]} channels",
        )
        return (1, *places, count)

    @property
    def groups(self) -> int:
        return int(self.x.shape[3] // self.weights.shape[3])

    @property
    def kind(self) -> str:
        return "depthwise" if self.groups == self.x.shape[3] > 1 else "conv"


@dataclass(frozen=True, eq=False, kw_only=True)
class Dense(Weighted):
    """Weights are (outputs, inputs). The input is cut into rows of that many values."""

    def shape(self) -> None:
        rows, spare = divmod(self.x.size, self.weights.shape[1])
        require(
            not spare and rows * self.check_channels() == self.output.size,
            f"weights of shape {self.weights.shape} cannot turn {self.x.shape} into {self.output.shape}",
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(Layer):
    """The largest or the mean of the taps inside the map. As in TFLite, it works on the bytes as they are."""

    window: Window
    largest: bool
    rescales: bool = False
    """Whether a mean is of the real values, and is rounded to the output's steps."""
    counts_padding: bool = False

    def shape(self) -> tuple[int, ...]:
        window = self.window
        require(window.dilation == (1, 1), "a pool cannot be dilated")
        pads = zip((*window.before, *window.after), 2 * window.size, strict=True)
        require(all(pad < size for pad, size in pads), "its padding must be less than its kernel")
        require(math.prod(window.size) < 1 << 16, "a pool may have at most 65,535 taps")
        # TFLite Micro allows the scales this much difference.
        same = self.x.zero == self.output.zero and abs(self.x.scale - self.output.scale) <= 1e-6
        require(same or self.rescales, "its input and output must share one scale")
        return (1, *window.places(self.x.shape), self.x.shape[3])

    @property
    def kind(self) -> str:
        return "max pool" if self.largest else "average pool"


@dataclass(frozen=True, eq=False, kw_only=True)
class Mean(Layer):
    axes: tuple[int, ...]

    def shape(self) -> None:
        shape = self.x.shape
        require(self.axes and all(0 <= axis < len(shape) for axis in self.axes), "an axis does not exist")
        between = math.prod(shape[min(self.axes) : max(self.axes) + 1])
        require(between == self.count, "its axes must be neighbours")
        require(self.count < 1 << 16, "a mean may be of at most 65,535 values")
        require(self.output.size * self.count == self.x.size, f"it cannot give {self.output.shape}")

    @property
    def count(self) -> int:
        return math.prod(self.x.shape[axis] for axis in set(self.axes))


@dataclass(frozen=True, eq=False, kw_only=True)
class Add(Layer):
    """Only a constant may be broadcast."""

    def shape(self) -> None:
        require(len(self.inputs) == 2, "it takes two inputs")
        for each in self.inputs:
            sizes = zip(reversed(each.shape), reversed(self.output.shape), strict=False)
            spreads = len(each.shape) <= len(self.output.shape) and all(a in (1, b) for a, b in sizes)
            require(
                spreads and (each.size == self.output.size or each.constant is not None),
                f"only a constant can be broadcast, and {each.name} has the shape {each.shape}",
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class Softmax(Layer):
    """Along the last axis."""

    beta: float = 1.0

    def shape(self) -> tuple[int, ...]:
        require(
            (self.output.scale, self.output.zero) == (1 / 256, -128),
            "its output must have the scale 1/256 and the zero point -128",
        )
        require(self.x.shape and self.x.shape[-1] <= MOST_SOFTMAX, f"it takes 1 to {MOST_SOFTMAX:,} classes")
        require(self.beta * self.x.scale * 2**26 > 1, "beta times the input's scale must be above 2^-26")
        return self.x.shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Pad(Layer):
    widths: tuple[Pair, ...]
    """Before and after, for each axis."""
    fill: int

    def shape(self) -> tuple[int, ...]:
        fits = len(self.widths) == len(self.x.shape) and all(min(pair) >= 0 for pair in self.widths)
        require(fits, "it needs two widths of 0 or more for each axis")
        return tuple(n + sum(pair) for n, pair in zip(self.x.shape, self.widths, strict=True))


@dataclass(frozen=True, eq=False, kw_only=True)
class Quantize(Layer):
    """The same real values in other steps, with those below 0 times `slope`. A ReLU alone is this with a `clip`."""

    slope: float = 1.0
    in_floats: bool = False
    """Whether it is worked out in float32 with ties to even, as ONNX does, and not in fixed point."""
    takes_unsigned = True

    def shape(self) -> tuple[int, ...]:
        require(0 <= self.slope < math.inf, f"its slope is {self.slope:g}, and must be 0 or more")
        return self.x.shape

    @property
    def kind(self) -> str:
        return "leaky relu" if self.slope != 1 else "quantize" if self.clip == UNCLIPPED else "relu"


@dataclass(frozen=True, eq=False, kw_only=True)
class Reshape(Layer):
    takes_unsigned = True

    def shape(self) -> None:
        require(self.x.size == self.output.size, f"{self.x.shape} cannot become {self.output.shape}")
        require(self.x.signed == self.output.signed, "its input and output must have one type")


@dataclass(frozen=True, eq=False, kw_only=True)
class Transpose(Layer):
    order: tuple[int, ...]
    takes_unsigned = True

    def shape(self) -> tuple[int, ...]:
        require(sorted(self.order) == list(range(len(self.x.shape))), f"{self.order} is no order of axes")
        require(self.x.signed == self.output.signed, "its input and output must have one type")
        return tuple(self.x.shape[axis] for axis in self.order)


@dataclass(frozen=True, eq=False, kw_only=True)
class Concatenate(Layer):
    axis: int

    def shape(self) -> tuple[int, ...]:
        require(0 <= self.axis < len(self.x.shape), f"there is no axis {self.axis}")
        others = {each.shape[: self.axis] + each.shape[self.axis + 1 :] for each in self.inputs}
        require(len(others) == 1, "its inputs differ in shape")
        require(all(map(self.output.same_steps, self.inputs)), "its inputs and output must share one scale")
        length = sum(each.shape[self.axis] for each in self.inputs)
        return (*self.x.shape[: self.axis], length, *self.x.shape[self.axis + 1 :])


@dataclass(frozen=True)
class Network:
    """Each layer comes after those that it reads."""

    x: Activation
    y: Activation
    layers: tuple[Layer, ...]
    ties_to_even: bool = False
    """How a real input is rounded to a byte. Otherwise ties go away from zero."""

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)


def network_of(
    path: Path, inputs: Sequence[Activation], outputs: Sequence[Activation], layers: Sequence[Layer]
) -> Network:
    """Keeps the layers that the output needs."""
    if len({*inputs, *(layer.output for layer in layers)}) < len({*inputs}) + len(layers):
        raise InputError(f"In {path}, a tensor is written twice. Export it again.")
    if len(inputs) != 1 or len(outputs) != 1:
        raise InputError(
            f"{path} has {len(inputs)} inputs and {len(outputs)} outputs, and a network may have one of each. "
            "Export it with one, for instance by joining several with a concatenation."
        )
    needed, kept = {outputs[0]}, list[Layer]()
    for layer in reversed(layers):
        if layer.output in needed:
            needed = needed - {layer.output} | set(layer.inputs)
            kept.insert(0, layer)
    if {each for each in needed if each.constant is None} != {inputs[0]}:
        raise InputError(f"The output of {path} does not follow from its input alone. Export it again.")
    return Network(inputs[0], outputs[0], tuple(kept))


def refusal(path: Path, problems: Sequence[str], advice: str) -> InputError:
    lines = "".join(f"\n  {problem}" for problem in problems)
    return InputError(f"Of the layers of {path}, {len(problems)} cannot be run:{lines}\n{advice}")


def broken(path: Path, kind: str) -> InputError:
    return InputError(
        f"{path} is not a whole {kind} model: it is cut off, damaged or another kind of file. "
        "Copy or export it again, and compare its size with the original's."
    )
