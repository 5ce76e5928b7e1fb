"""Decides which buffers stay in memory, and gives each of those one home there: an input, an output, or scratch."""

import math
from collections import defaultdict
from dataclasses import replace

from tilewright.errors import CompileError
from tilewright.hls.analysis.strides import NEAR_BYTES, Strides, accesses_in
from tilewright.hls.analysis.uses import users_of
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Body, Buffer, Element, For, Load, Place, Program, Store, While
from tilewright.hls.transforms.trim import is_overwritten

LARGE_BITS, MOST_BITS = 1 << 22, 1 << 26
"""From the first size on, a buffer that streams well is in memory. Beyond the second, any is."""
LINE_BYTES = 256
"""What a cache fetches at once."""
SPARSE = 8
"""An input stays in memory if the lines that are ever touched are at most one in so many."""

Uses = list[tuple[Element, tuple[While, ...]]]


def place(program: Program) -> Program:
    program, strides, uses = _without_needless_loads(program), Strides(), defaultdict[Buffer, Uses](list)
    for access, loops in accesses_in(program.body):
        uses[access.buffer].append((access, loops))
    moved = {
        buffer: replace(buffer, given_place=Place.MEMORY)
        for buffer in program.buffers
        if buffer.place is Place.RAM and not buffer.given_place
        if belongs_in_memory(program, buffer, uses[buffer], strides)
    }
    return _with_one_home_each(form.renamed(program, moved) if moved else program)


def _is_written(program: Program, buffer: Buffer) -> bool:
    return not all(isinstance(user, Load) for user in users_of(buffer, program.body))


def _is_in_place(program: Program, buffer: Buffer) -> bool:
    return buffer.name in program.in_place and program.outputs[buffer.name] is buffer


def _without_needless_loads(program: Program) -> Program:
    """An input whose values nothing needs stays in memory, untouched. The program gets a buffer of its own."""
    for number, buffer in enumerate(program.inputs):
        is_read = any(isinstance(user, Load) for user in users_of(buffer, program.body))
        is_needed = is_read or buffer in program.outputs.values()
        if buffer.place is not Place.MEMORY and (not is_needed or is_overwritten(buffer, program.body)):
            program = form.renamed(program, {buffer: replace(buffer, loaded_as=None)})
            program.inputs[number] = replace(buffer, given_place=Place.MEMORY)
    return program


def belongs_in_memory(program: Program, buffer: Buffer, uses: Uses, strides: Strides) -> bool:
    bits, in_place = buffer.size * buffer.type.width, _is_in_place(program, buffer)
    if buffer.contents is not None or buffer.type.width > 64:
        if bits > MOST_BITS:
            raise CompileError(
                f"{buffer.line}: {buffer.name} has {bits:,} bits, and a constant or a list may have {MOST_BITS:,}. "
                "Pass it as an argument, or make it a NumPy array."
            )
        return False
    needs_copy = buffer.is_input and not in_place
    needs_copy = needs_copy and (_is_written(program, buffer) or buffer in program.outputs.values())
    if bits > MOST_BITS or (bits >= LARGE_BITS and not needs_copy and _streams(uses, strides, in_place)):
        return True
    if not buffer.is_input or needs_copy or len(uses) < len(users_of(buffer, program.body)):
        return False
    return SPARSE * LINE_BYTES * sum(_lines(*use, strides) for use in uses) <= bits // 8


def _streams(uses: Uses, strides: Strides, in_place: bool) -> bool:
    """Whether it is about as fast in memory. Of two loops, `interleave` puts the one that walks along it inside."""
    loading = {loops[0] for access, loops in uses if loops and isinstance(access, Load)}
    for access, loops in (use for use in uses if use[1]):
        steps, loop = strides.moving(access, loops)[:2], loops[0]
        is_wide = getattr(loop, "unroll", 1) > 1 or list(map(type, loop.body)) == [Load, Store]
        is_changed = isinstance(access, Store) and loop in loading
        if (
            min(steps, default=0) > NEAR_BYTES
            or math.inf in steps[:1]
            or ((is_wide or is_changed) and not in_place)
        ):
            return False
    return True


def _lines(access: Element, loops: tuple[While, ...], strides: Strides) -> float:
    """How many times an access may come to another line."""
    lines, span = 1.0, 0.0
    for loop in loops:
        trips = loop.most_trips if isinstance(loop, For) else math.inf
        if not trips:
            return 0
        if (stride := strides.of(access, loop)) or lines > 1:
            span += trips * stride if stride else math.inf
            lines = min(lines * trips, 1 + span / LINE_BYTES)
    return lines


def _with_one_home_each(program: Program) -> Program:
    for number, buffer in enumerate(program.inputs):
        is_given = [name for name, each in program.outputs.items() if each is buffer]
        if buffer.place is Place.MEMORY and not _is_in_place(program, buffer):
            if is_given or _is_written(program, buffer):
                own = replace(buffer, loaded_as=None)
                program = form.renamed(program, {buffer: own})
                program.inputs[number] = buffer
                program = replace(program, body=[*_copy(buffer, own), *program.body])
    inputs, homed = {each.name: each for each in program.inputs}, set[Buffer]()
    for name, buffer in program.outputs.items():
        over = inputs[name] if name in program.in_place else None
        if buffer.place is not Place.MEMORY or buffer is over:
            continue
        # It is written last, if it has another home already or would overwrite an input that is still needed.
        if buffer in homed or buffer.is_input or (over and users_of(over, program.body)):
            own = over if over and over.place is Place.MEMORY else replace(buffer, loaded_as=None)
            body, outputs = [*program.body, *_copy(buffer, own)], program.outputs | {name: own}
            program = replace(program, body=body, outputs=outputs)
        homed.add(program.outputs[name])
    return program


def _copy(source: Buffer, target: Buffer) -> Body:
    loops = [form.counted("copy", source.line, size) for size in source.shape]
    at, value = tuple(loop.counter for loop in loops), source.element()
    return form.nested(loops, [Load(source, at, source.line, value), Store(target, at, source.line, value)])
