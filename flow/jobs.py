"""From a user's arrays and settings, in any form that the manual allows, to a job."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from tilewright.errors import InputError
from tilewright.formats.notes import noted
from tilewright.hls.interface.design import Arrays, Design, Job
from tilewright.hls.values.expr import Register
from tilewright.hls.values.ieee import to_bits
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.words import as_words, check_names
from tilewright.soc import Accelerator

Inputs = Mapping[str, ArrayLike] | None
Settings = Mapping[str, ArrayLike] | None

_FEW = 8
"""Packets of so few tokens may be rows of several signals."""


def make_job(accelerator: Accelerator, inputs: Inputs, settings: Settings, seed: int) -> Job:
    """The whole job, with the `doubts` about its inputs."""
    arrays, words = job_parts(accelerator, inputs, settings)
    job = accelerator.job(arrays, words, seed=seed)
    design = accelerator.design.origin
    data = {
        port.name: "as given"
        if port.name in (*arrays, *(design.sample or ()))
        else f"{job.data.get(port.name, 'random')} (seed {seed})"
        for port in design.inputs
        if port.name in arrays or _is_drawn(port)
    }
    return replace(job, warnings=(*job.warnings, *doubts(design, arrays)), data=data)


def job_parts(accelerator: Accelerator, inputs: Inputs, settings: Settings) -> tuple[Arrays, dict[str, int]]:
    """The arrays, and the registers' words. A function's scalar arguments may stand among its inputs."""
    arrays, values = as_arrays("input", inputs), as_arrays("register", settings)
    for name, register in accelerator.design.scalars.items():
        if given := [side.pop(key) for side in (arrays, values) for key in (name, register) if key in side]:
            if len(given) > 1:
                raise InputError(f"Argument {name} is given twice. Give it once.")
            values[register] = given[0]
    return arrays, raw_settings(accelerator, values)


def _is_drawn(port: StreamPort | Tensor) -> bool:
    if getattr(port, "scratch", False):
        return False
    return getattr(port, "default", None) is None and getattr(port, "contents", None) is None


def as_arrays(kind: str, given: Inputs) -> Arrays:
    if not isinstance(given, Mapping | None):
        raise InputError(f"Give each {kind} by its name, in a dict such as {{'x': value}}.")
    arrays = {}
    for name, value in (given or {}).items():
        try:
            arrays[name] = np.asarray(value)
        except ValueError:
            raise InputError(f"The rows of {kind} {name} differ in length. Make them equal.") from None
    return arrays


def raw_settings(accelerator: Accelerator, settings: Settings) -> dict[str, int]:
    """A word for each register. Floats are real values, and a list sets every word of an array."""
    registers = {register.name: register for register in accelerator.design.registers}
    registers |= {
        slot.name: slot.setting for slot in accelerator.registers.settings if slot.setting is not None
    }
    words: dict[str, int] = {}
    for name, array in as_arrays("register", settings).items():
        word_of_array = re.compile(rf"{re.escape(name)}(_\d+)*(_re|_im)?")
        parts = [name] if name in registers else list(filter(word_of_array.fullmatch, registers))
        check_names("register", parts or [name], registers, "Build-time parameters take -p.")
        if array.dtype.kind == "c":
            array = np.stack([array.real, array.imag], axis=-1)
        if array.size != len(parts):
            each = f", or set one by its name, such as {parts[0]}" if len(parts) > 1 else ""
            raise InputError(f"Register {name} is given {array.size} values. Give {len(parts)}{each}.")
        words |= {
            part: _word(registers[part], v) for part, v in zip(parts, array.ravel().tolist(), strict=True)
        }
    return words


def _word(register: Register, value: object) -> int:
    if register.format:
        return int(
            to_bits(as_words(f"Register {register}", np.array(value), register.format), register.format)
        )
    if isinstance(value, int):
        return int(value)
    if not isinstance(value, float) or not (register.frac or value.is_integer()):
        raise InputError(f"Register {register} takes an integer, such as 12 or 0x1F, not {value!r}.")
    scale = 2**register.frac
    if not register.low - 0.5 < value * scale < register.high + 0.5:
        low, high = register.low / scale, register.high / scale
        raise InputError(f"As a real value, register {register} must be from {low} to {high}, not {value}.")
    return round(value * scale)


def doubts(design: Design, arrays: Arrays) -> Iterator[str]:
    """A warning for each input that may not be read as it was meant, after those of the files' readers."""
    yield from noted()
    for port in design.inputs:
        array, type = arrays.get(port.name), port.type
        if array is None:
            if arrays and getattr(port, "default", None) is None and not getattr(port, "scratch", False):
                stand_in = "random data" if design.sample is None else "the example's"
                yield f"Input {port.name} was not given, and is {stand_in}."
            continue
        if (
            array.dtype.kind in "fc"
            and not (type.frac or type.is_float or getattr(port, "steps", None))
            and (count := np.count_nonzero(array != array.round()))
        ):
            yield (
                f"Input {port.name} is {type.scalar}, with no fraction bits, so {count:,} of its {array.size:,} "
                f"values were rounded. To use its whole range, scale them to at most {type.high}."
            )
        if (
            isinstance(port, StreamPort)
            and not port.video
            and not (port.group or port.steps)
            and len(array) > 1
        ):
            token = type.dims if array.dtype.kind == "c" else type.shape
            if array.shape[1:] == (1, *token):
                yield (
                    f"Input {port.name} has shape {array.shape}, which is {len(array):,} packets of one token. "
                    f"For one packet, give shape {(len(array), *token)}."
                )
            elif array.shape[2:] == token and array.ndim > 1 and array.shape[1] < min(len(array), _FEW + 1):
                yield (
                    f"Input {port.name} has shape {array.shape}, which is {len(array):,} packets of {array.shape[1]} "
                    "tokens. If its columns are separate signals, choose one, as in FILE.npy:columns=0"
                )
        grey = isinstance(port, StreamPort) and port.video and not port.token_shape
        if grey and array.shape[2:] in ((3,), (4,)):
            yield (
                f"Input {port.name} has one channel, so shape {array.shape} is {len(array):,} frames that are "
                f"{array.shape[2]} pixels wide. For a picture, give shape {array.shape[:2]}."
            )
