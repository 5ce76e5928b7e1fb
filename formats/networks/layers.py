"""A quantised network, whichever file it came from. Maps are (batch, height, width, channels).

Here are the layers that the readers make by themselves. The others are with their operators, in
`hls/networks/operators`.

Each layer checks itself when it is made, and raises `Unsupported` with the reason.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.layout import PixelScaling

Pair = tuple[int, int]
Clip = tuple[float, float]
UNCLIPPED: Clip = (-math.inf, math.inf)
MOST_ELEMENTS = 1 << 27
MOST_ENDS = 30
REPLACE = "Replace those layers, or cut the model before them."
MOST_SOFTMAX = 4095
"""A longer row could overflow TFLite's 32-bit sum of exponentials."""


class Unsupported(Exception):
    """Why a layer cannot be run."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unsupported(otherwise)


def broadcast(*shapes: Sequence[int]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise Unsupported(f"the shapes {' and '.join(map(str, shapes))} cannot be broadcast") from None


@dataclass(frozen=True, eq=False)
class Activation:
    """An array of bytes, each of which stands for `scale` x (byte - `zero`)."""

    name: str
    shape: tuple[int, ...]
    scale: float
    zero: int
    signed: bool = True
    constant: np.ndarray | None = field(default=None, repr=False)
    index_bytes: int = 0
    """If it holds indices, and not quantised values: the bytes of each."""

    def __post_init__(self) -> None:
        require(all(n > 0 for n in self.shape), f"{self.name} has the shape {self.shape}; fix every size")
        require(self.size <= MOST_ELEMENTS, f"{self.name} has over {MOST_ELEMENTS:,} values")
        require(0 < self.scale < math.inf, f"{self.name} has the scale {self.scale}")
        require(0 <= self.zero + 128 * self.signed < 256, f"{self.name} has the zero point {self.zero}")

    @property
    def size(self) -> int:
        """In bytes."""
        return math.prod(self.shape) * (self.index_bytes or 1)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(f"<i{self.index_bytes or 1}" if self.signed else "u1")

    @property
    def every_byte(self) -> np.ndarray:
        """Its values in the order of a table: by their bits as int8, from -128 up."""
        return np.arange(-128, 128).astype(self.dtype).astype(np.int64)

    def like(self, shape: Sequence[int]) -> "Activation":
        """Another, of the same steps."""
        return replace(self, shape=tuple(shape), constant=None)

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
        require(len(shape) == 4, f"it takes 2-D maps, not the shape {tuple(shape)}")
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
    gives_indices: ClassVar[bool] = False

    def __post_init__(self) -> None:
        require(self.output.constant is None, f"its output, {self.output.name}, is a constant")
        for each in (*self.inputs, self.output):
            require(each.signed or self.takes_unsigned, f"{each.name} is uint8")
            require(
                self.gives_indices or not each.index_bytes, f"{each.name} holds indices, which no layer takes"
            )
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
    takes_unsigned = gives_indices = True

    def shape(self) -> None:
        require(self.x.size == self.output.size, f"{self.x.shape} cannot become {self.output.shape}")
        require(self.x.signed == self.output.signed, "its input and output must have one type")


@dataclass(frozen=True, eq=False, kw_only=True)
class Copy(Layer):
    """The same bytes, in a place of their own."""

    takes_unsigned = gives_indices = True

    def shape(self) -> None:
        require(self.x.size == self.output.size, f"{self.x.shape} cannot become {self.output.shape}")


@dataclass(frozen=True, eq=False, kw_only=True)
class Transpose(Layer):
    order: tuple[int, ...]
    takes_unsigned = True

    def shape(self) -> tuple[int, ...]:
        require(sorted(self.order) == list(range(len(self.x.shape))), f"{self.order} is no order of axes")
        require(self.x.signed == self.output.signed, "its input and output must have one type")
        return tuple(self.x.shape[axis] for axis in self.order)


@dataclass(frozen=True, eq=False)
class Carried:
    """A variable. What is `after` one inference is `before` the next. Only a `Copy` reads or writes either."""

    before: Activation
    after: Activation
    initial: np.ndarray


@dataclass(frozen=True)
class Network:
    """Each layer comes after those that it reads. `inputs` and `outputs` are by the names that users see."""

    inputs: Mapping[str, Activation]
    outputs: Mapping[str, Activation]
    layers: tuple[Layer, ...]
    state: tuple[Carried, ...] = ()
    ties_to_even: bool = False
    """How a real input is rounded to a byte. Otherwise ties go away from zero."""
    pixels: Mapping[str, PixelScaling] = field(default_factory=dict)
    """For each input of which the file says so, how pixels were scaled in training."""

    @property
    def ends(self) -> dict[str, Activation]:
        """Inputs first."""
        return {**self.inputs, **self.outputs}

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)


def needed(layers: Sequence[Layer], results: Iterable[Activation]) -> tuple[list[Layer], set[Activation]]:
    """The layers that the results need, and what those read that none of them gives."""
    wanted, kept = set(results), list[Layer]()
    for layer in reversed(layers):
        if layer.output in wanted:
            wanted.remove(layer.output)
            wanted.update(layer.inputs)
            kept.append(layer)
    return kept[::-1], wanted


def network_of(
    path: Path,
    inputs: Sequence[Activation],
    outputs: Sequence[Activation],
    layers: Sequence[Layer],
    state: Sequence[Carried] = (),
) -> Network:
    """Keeps the layers that the outputs and the state need."""
    if len({*inputs, *(layer.output for layer in layers)}) < len(inputs) + len(layers):
        raise InputError(f"In {path}, a tensor is written twice. Export it again.")
    if not (inputs and outputs) or len(inputs) + len(outputs) > MOST_ENDS:
        raise InputError(
            f"{path} has {len(inputs)} inputs and {len(outputs)} outputs. A network needs one of each, and may have "
            f"{MOST_ENDS} in all. Join some with a concatenation."
        )
    made, own, layers = {layer.output for layer in layers}, list[Activation](), [*layers]
    for y in outputs:
        if y in own or y not in made:
            layers.append(Copy(inputs=(y,), output=(y := y.like(y.shape))))
        own.append(y)
    kept, read = needed(layers, [*own, *(each.after for each in state)])
    if not {each for each in read if each.constant is None} <= {*inputs, *(each.before for each in state)}:
        raise InputError(f"The outputs of {path} do not follow from its inputs alone. Export it again.")
    if unused := [x.name for x in inputs if x not in read]:
        raise InputError(
            f"The outputs of {path} do not depend on its input {unused[0]}. Export it without that."
        )

    def named(letter: str, ends: Sequence[Activation]) -> dict[str, Activation]:
        return {f"{letter}{number if len(ends) > 1 else ''}": end for number, end in enumerate(ends)}

    return Network(named("x", inputs), named("y", own), tuple(kept), tuple(state))


class Problem(NamedTuple):
    """Why one of a file's operators cannot be run. `layer` is its number, and any name."""

    operator: str
    layer: str
    reason: str
    advice: str


def refusal(path: Path, problems: Sequence[Problem]) -> InputError:
    """A line for each operator and reason, with all its layers, and each piece of advice once."""
    groups = defaultdict[tuple[str, str], list[Problem]](list)
    for each in problems:
        # Reasons that differ only in a tensor's name are one.
        groups[each.operator, re.sub(r"^\S+ (?=is |has |must )", "", each.reason)].append(each)
    lines = "".join(
        f"\n  {own[0].operator}, layer{'s' * (len(own) > 1)} {', '.join(each.layer for each in own)}: {own[0].reason}"
        for own in groups.values()
    )
    advice = "\n".join(dict.fromkeys(each.advice for each in problems))
    return InputError(f"Of the layers of {path}, {len(problems)} cannot be run:{lines}\n{advice}")


def broken(path: Path, kind: str) -> InputError:
    return InputError(
        f"{path} is not a whole {kind} model: it is cut off, damaged or another kind of file. "
        "Copy or export it again, and compare its size with the original's."
    )
