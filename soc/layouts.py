"""What a driver must know of a design's data and rules, as expressions of the registers."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from tilewright.hls.interface.design import Design
from tilewright.hls.values.expr import BinaryExpr, Choice, Expr, Register, as_expr, choose
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Float32, Float64


@dataclass(frozen=True)
class MemoryLayout:
    """A tensor as nested loops over its logical axes. A packed axis is two loops: groups, then their members."""

    tensor: Tensor
    is_input: bool
    counts: list[Expr]
    strides: list[Expr]
    """Bytes in memory for a step of each loop."""
    repeats: bool = False
    """Whether it is an output in place, whose name, address and size are those of an input."""

    @property
    def name(self) -> str:
        return self.tensor.label

    @property
    def holds_state(self) -> bool:
        return self.tensor.resume is not None

    @property
    def outlasts_job(self) -> bool:
        """Whether what a job writes there is needed after it, so that a cache must not keep what it held before."""
        return not self.is_input or self.holds_state

    @property
    def sizes(self) -> list[str | None]:
        """For each axis, the register that is its length, if one is."""
        return [size.name if isinstance(size, Register) else None for size in self.tensor.shape]

    @property
    def span(self) -> Expr:
        """Bytes from the first element to the end of the last."""
        steps = ((count - 1) * stride for count, stride in zip(self.counts, self.strides, strict=True))
        return sum(steps, as_expr(self.tensor.element_bytes))

    @property
    def elements(self) -> Expr:
        return math.prod(self.tensor.shape, start=as_expr(1))

    @property
    def c_type(self) -> str:
        """What C's drivers take. A float that C lacks is its bits."""
        return {Float32: "float", Float64: "double"}.get(
            replace(self.tensor.type, subnormals=True), self.c_word
        )

    @property
    def c_word(self) -> str:
        return f"{'' if self.tensor.type.signed else 'u'}int{self.tensor.type.width}_t"

    @property
    def rows(self) -> list[tuple[Register, Expr, Expr]]:
        """Each stride register, innermost first, with its dense value and the count of steps that use it."""
        tensor, shape = self.tensor, list(self.tensor.extents)
        if tensor.transposed is not None:
            shape[-2:] = _swapped(tensor.transposed, shape[-2:])
        inner = [*tensor.strides[1:], as_expr(tensor.element_bytes)]
        return [
            (stride, shape[axis + 1] * inner[axis], shape[axis])
            for axis, stride in reversed(list(enumerate(tensor.strides)))
            if isinstance(stride, Register) and stride not in set(shape)
        ]


def layouts(design: Design) -> list[MemoryLayout]:
    inputs, outputs = ([t for t in side if isinstance(t, Tensor)] for side in (design.inputs, design.outputs))
    written = [replace(_layout(t, False), repeats=t.name in design.in_place) for t in outputs]
    return [*(_layout(tensor, True) for tensor in inputs), *written]


def constants(design: Design) -> list[MemoryLayout]:
    """The tensors that the compiler wrote."""
    return [layout for layout in layouts(design) if layout.tensor.contents is not None]


def constant_files(design: Design, stem: str) -> dict[str, bytes]:
    """Each constant as it lies in memory, by its file's name."""
    return {f"{stem}_{t.label}.bin": t.contents.tobytes() for t in design.tensors if t.contents is not None}


@dataclass(frozen=True)
class Inference:
    """The tensors of a design whose drivers have `infer`, by their parts in it."""

    inputs: list[MemoryLayout]
    outputs: list[MemoryLayout]
    scratch: list[MemoryLayout]
    batch: Register
    """Counts the inferences of a job, along the first axis of each input and output."""
    resume: Register | None
    """Makes a job go on from the state that the last one left, if the design can."""

    @classmethod
    def of(cls, design: Design) -> "Inference | None":
        """None unless all of the user's data have an axis for inferences, and the inputs are quantised."""
        every = layouts(design)
        data = [each for each in every if each.tensor.contents is None and not each.tensor.scratch]
        inputs, outputs = ([each for each in data if each.is_input == side] for side in (True, False))
        if (
            not inputs
            or not all(each.tensor.steps for each in inputs)
            or any(each.tensor.bare is None for each in data)
        ):
            return None
        (batch,) = {register for each in data for register in each.tensor.shape[0].registers()}
        scratch = [each for each in every if each.tensor.scratch]
        resume = next((each.tensor.resume for each in scratch if each.holds_state), None)
        return cls(inputs, outputs, scratch, batch, resume)

    @property
    def c_arguments(self) -> str:
        """The names of `c_parameters`."""
        return "".join(f", {each.name}" for each in (*self.inputs, *self.outputs))

    @property
    def c_parameters(self) -> str:
        """Those of `NAME_infer` that follow the device."""
        data = (*self.inputs, *self.outputs)
        return "".join(f", {'const ' * each.is_input}{each.c_type} *{each.name}" for each in data)


def _swapped(flag: Expr, pair: list[Expr]) -> list[Expr]:
    return [choose(flag, pair[1], pair[0]), choose(flag, pair[0], pair[1])]


def _layout(tensor: Tensor, is_input: bool) -> MemoryLayout:
    counts, step = list(tensor.shape), as_expr(tensor.element_bytes)
    if packing := tensor.packing:
        groups = (counts[packing.axis] + (packing.block - 1)) // packing.block
        counts[packing.axis : packing.axis + 1] = [groups, as_expr(packing.block)]
        by_axis = {}
        for axis in reversed(packing.order):
            by_axis[axis], step = step, step * counts[axis]
        return MemoryLayout(tensor, is_input, counts, [by_axis[axis] for axis in range(len(counts))])
    strides = [*tensor.strides, step][: len(counts)]
    if tensor.transposed is not None:
        strides[-2:] = _swapped(tensor.transposed, strides[-2:])
    return MemoryLayout(tensor, is_input, counts, strides)


def in_python(expr: Expr) -> str:
    """`expr` on a dict named `job`."""
    if isinstance(expr, Choice):
        return f"({in_python(expr.if_set)} if {in_python(expr.flag)} else {in_python(expr.if_clear)})"
    if isinstance(expr, BinaryExpr):
        return _infix(expr, expr.symbol, in_python)
    return f'job["{expr.name}"]' if isinstance(expr, Register) else str(expr)


def in_c(expr: Expr, prefix: str) -> str:
    """`expr` in 64 bits, on a pointer named `job`. `PREFIX_floor` divides as Python does."""

    def text(part: Expr) -> str:
        return in_c(part, prefix)

    if isinstance(expr, Choice):
        return f"({text(expr.flag)} != 0 ? {text(expr.if_set)} : {text(expr.if_clear)})"
    if isinstance(expr, BinaryExpr) and expr.symbol in ("//", "%") and expr.left.low < 0:
        quotient = f"{prefix}_floor({text(expr.left)}, {text(expr.right)})"
        return quotient if expr.symbol == "//" else f"({text(expr.left)} - {quotient} * {text(expr.right)})"
    if isinstance(expr, BinaryExpr):
        return _infix(expr, expr.symbol.replace("//", "/"), text)
    return f"(int64_t)job->{c_name(expr.name)}" if isinstance(expr, Register) else str(expr)


def _infix(expr: BinaryExpr, symbol: str, text: Callable[[Expr], str]) -> str:
    if expr.symbol == "+" and expr.right.same(0):
        return text(expr.left)
    return f"({text(expr.left)} {symbol} {text(expr.right)})"


_CPP = """
alignas alignof and_eq asm bitand bitor catch compl concept const_cast consteval constexpr constinit decltype
delete dynamic_cast explicit friend linux mutable namespace noexcept not_eq nullptr operator or_eq private public
reinterpret_cast requires static_assert static_cast template thread_local throw try typeid typename typeof unix
using wchar_t xor_eq
"""


def c_name(name: str) -> str:
    """`name`, with an underscore after it if C++ or a standard header keeps it for itself."""
    is_macro = re.fullmatch(r"NULL|(U?INT\w+|SIZE|PTRDIFF|WCHAR|WINT|SIG_ATOMIC)_(MIN|MAX)", name)
    return f"{name}_" if is_macro or name in _CPP.split() else name
