"""From what a user gives to a whole job on tensors: sizes, strides, addresses and data."""

import bisect
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from tilewright.errors import InputError
from tilewright.hls.interface.design import Design, Job
from tilewright.hls.values.expr import Expr, Register, Settings, as_expr
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Words
from tilewright.hls.values.words import as_words, check_names, check_settings, random_words

PAGE = 4096
MOST_BYTES = 1 << 30
"""The most memory that one tensor of a modelled or simulated job may span."""


def plan(
    design: Design,
    example: Mapping[str, Expr | int],
    arrays: Mapping[str, Words],
    chosen: Settings,
    seed: int,
) -> Job:
    """Completes the arrays and settings that the user gave for the tensors of `design`."""
    inputs, outputs = ([t for t in side if isinstance(t, Tensor)] for side in (design.inputs, design.outputs))
    registers = design.registers
    check_names("input", arrays, [tensor.name for tensor in inputs])
    check_settings(registers, chosen)
    arrays = {t.name: _full_rank(t, arrays[t.name]) for t in inputs if t.name in arrays}
    fixed = _signedness(inputs, arrays) | _sizes(inputs, arrays, chosen, example)
    settings = {register.name: register.default for register in registers} | fixed
    for name, value in example.items():
        settings[name] = fixed.get(name, as_expr(value).value(settings))
    for check in design.checks:
        check.enforce(settings)
    for tensor in (*inputs, *outputs):
        _choose_strides(tensor, settings, fixed)
    _place(inputs, [t for t in outputs if t.name not in design.in_place], settings, fixed)
    check_settings(registers, settings)

    rng, words = np.random.default_rng(seed), {}
    for tensor in inputs:
        shape, type = tensor.logical_shape(settings), tensor.type_in(settings)
        if tensor.contents is not None and tensor.name not in arrays:
            words[tensor.name] = tensor.contents
        elif tensor.scratch and tensor.name not in arrays:
            words[tensor.name] = np.zeros(shape, type.dtype)
        elif tensor.name not in arrays:
            filled = tensor.default is not None
            words[tensor.name] = (
                as_words(f"The default of {tensor.name}", np.full(shape, tensor.default), type)
                if filled
                else random_words(rng, type, shape)
            )
        elif arrays[tensor.name].shape != shape:
            raise InputError(f"Input {tensor.name} must have shape {shape}, not {arrays[tensor.name].shape}.")
        else:
            words[tensor.name] = as_words(f"Input {tensor.name}", arrays[tensor.name], type)
    return Job(words, settings)


def _full_rank(tensor: Tensor, array: Words) -> Words:
    """`array` with any last axes that can only be of length 1 put back."""
    missing = tensor.shape[array.ndim :]
    return (
        array.reshape(*array.shape, *(1,) * len(missing))
        if all(size.high == 1 for size in missing)
        else array
    )


def _signedness(inputs: Sequence[Tensor], arrays: Mapping[str, Words]) -> dict[str, int]:
    """The signedness registers that follow from arrays that only an unsigned type could be."""
    found: dict[str, int] = {}
    for tensor in inputs:
        if (
            isinstance(tensor.signed, Register)
            and (array := arrays.get(tensor.name)) is not None
            and array.size
        ):
            too_large = array.dtype.kind in "if" and array.min() >= 0 and array.max() > tensor.type.high // 2
            found |= {tensor.signed.name: 0} if array.dtype.kind == "u" or too_large else {}
    return found


def _sizes(
    inputs: Sequence[Tensor], arrays: Mapping[str, Words], chosen: Settings, example: Mapping[str, Expr | int]
) -> dict[str, int]:
    """The chosen settings, with the sizes that follow from the arrays."""
    fixed, source = dict(chosen), dict.fromkeys(chosen, "the settings give")
    sums: list[tuple[Expr, int]] = []
    for tensor in inputs:
        if (array := arrays.get(tensor.name)) is None:
            continue
        needs = f"Input {tensor.name} must have shape ({', '.join(map(str, tensor.shape))}), and has {array.shape}"
        if array.ndim != len(tensor.shape):
            raise InputError(f"{needs}. Give it {len(tensor.shape)} dimensions.")
        for extent, stored in zip(tensor.shape, array.shape, strict=True):
            size = next(extent.registers(), None)
            if size is None or not extent.same(size + (margin := extent.high - size.high)):
                sums.append((extent, stored))
                continue
            length = stored - margin
            if not size.low <= length <= size.high:
                raise InputError(f"{needs}, but {size} must be from {size.low} to {size.high}.")
            if fixed.setdefault(size.name, length) != length:
                raise InputError(f"{needs}, but {source[size.name]} {size} = {fixed[size.name]}.")
            source.setdefault(size.name, f"input {tensor.name} gives")
    # In an extent such as i + k - 1, the first size that is still free makes it as long as it can be.
    for extent, stored in sums:
        guess = (
            {r.name: r.default for r in extent.registers()}
            | {n: as_expr(v).low for n, v in example.items()}
            | fixed
        )
        if free := [r for r in extent.registers() if r.name in example and r.name not in fixed]:
            fixed[free[0].name] = _longest(extent, stored, free[0], guess)
    return fixed


def _longest(extent: Expr, stored: int, size: Register, others: Settings) -> int:
    values = range(size.low, size.high + 1)
    return values[
        max(bisect.bisect(values, stored, key=lambda n: extent.value({**others, size.name: n})) - 1, 0)
    ]


def _choose_strides(tensor: Tensor, settings: dict[str, int], fixed: Settings) -> None:
    """Make the strides that were not given dense, and check that the others keep rows apart."""
    shape, inner = tensor.stored_shape(settings), tensor.element_bytes
    for stride, length, count in zip(reversed(tensor.strides), shape[:0:-1], shape[-2::-1], strict=True):
        if isinstance(stride, Register) and stride.name not in fixed:
            settings[stride.name] = inner * length
        if count > 1 and stride.value(settings) < inner * length:
            raise InputError(
                f"Strides count bytes, and a row of {tensor.name} has {inner * length}, so {stride} must be at "
                f"least {inner * length}, not {stride.value(settings)}."
            )
        inner = stride.value(settings)
    if (size := tensor.span(settings)[1]) > MOST_BYTES:
        raise InputError(
            f"Tensor {tensor.name} would span {size:,} bytes, and a job in the model or the bench may use "
            f"{MOST_BYTES:,} for each. Make its sizes or strides smaller."
        )


def _place(
    inputs: Sequence[Tensor], outputs: Sequence[Tensor], settings: dict[str, int], fixed: Settings
) -> None:
    """Give each tensor with no address pages of its own, and check that no two overlap."""

    def bounds(tensor: Tensor) -> tuple[int, int]:
        start, size = tensor.span(settings)
        return start, start + size

    tensors = (*inputs, *outputs)
    taken = [bounds(tensor) for tensor in tensors if tensor.address.name in fixed]
    for tensor in tensors:
        if tensor.address.name not in fixed:
            start, size = PAGE, tensor.span(settings)[1]
            for first, end in sorted(taken):
                if first < start + size + PAGE:
                    start = max(start, end + -end % PAGE + PAGE)
            settings[tensor.address.name] = start
            taken.append(bounds(tensor))
        start, end = bounds(tensor)
        if end > (top := 1 << tensor.address.type.width):
            raise InputError(
                f"Tensor {tensor.name} has {end - start:,} bytes, so from {start:#x} it runs past the end of the "
                f"address space at {top:#x}. Lower {tensor.address}, or make the job smaller."
            )
    for low, high in itertools.combinations(sorted(tensors, key=bounds), 2):
        if bounds(high)[0] < (end := bounds(low)[1]):
            raise InputError(
                f"Tensors {low.name} and {high.name} overlap: {low.name} ends at {end:#x}. "
                f"Set {high.address} to {end + -end % high.element_bytes:#x} or above."
            )
