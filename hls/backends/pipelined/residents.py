"""The buffers that stay in memory: where each lies, and the shape of its cache."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import mul

from amaranth.utils import ceil_log2

from tilewright.hdl.cache import CacheShape
from tilewright.hls.analysis.banking import Banking
from tilewright.hls.analysis.strides import NEAR_BYTES, Strides, accesses_in
from tilewright.hls.analysis.uses import definitions_in
from tilewright.hls.backends.pipelined.beats import LONG_LINE
from tilewright.hls.backends.pipelined.compiled import Compiled
from tilewright.hls.backends.pipelined.masks import is_leading
from tilewright.hls.backends.pipelined.schedule import StepSchedule
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import Buffer, Element, For, Load, Store, While
from tilewright.hls.ir.graph import Node
from tilewright.hls.transforms.place import LINE_BYTES, Uses
from tilewright.hls.transforms.turns import THREADS
from tilewright.hls.values.expr import Expr, as_expr

LEAST_LINE_WORDS, WIDE_LINE_WORDS = 8, 16
"""Bus words in a line, and in one of a buffer whose own words are over a quarter of the bus."""
FEW_LINES, MANY_LINES, THREAD_LINES = 4, 32, 4 * THREADS
"""For one walk that never comes back; for most else; and for threads, which with fewer evict each other for good."""
HIDDEN_CYCLES, PACKED_PARTS = 64, 8
"""A walk by words asks for a line so many cycles before its first word must come, and paces that by so many parts."""
LONG_SWEEP = 16
"""Lines, beside which it costs little to drop the whole cache."""


@dataclass(frozen=True, eq=False)
class Resident:
    base: Expr
    count: Expr
    """Of its elements in this job."""
    shape: CacheShape
    is_scattered: bool
    ahead: int
    """The lines that a walk fetches before it needs them."""
    is_masked: bool
    """Whether a store may change only some lanes of a word."""
    ends_short: bool
    """Whether those are always its first lanes, and so seldom not all of them that the request may end there."""
    owner: Buffer
    """The first of the buffers that share its cache."""


def residents_of(compiled: Compiled, bases: Mapping[Buffer, Expr]) -> dict[Buffer, Resident]:
    """Buffers that are only read, and never by the same pipeline, share a cache if their words are alike."""
    strides, uses = Strides(), list(accesses_in(compiled.program.body))
    found = {
        buffer: _resident(compiled, buffer, base, [use for use in uses if use[0].buffer is buffer], strides)
        for buffer, base in bases.items()
    }
    groups: list[tuple[CacheShape, set[StepSchedule], list[Buffer]]] = []
    for buffer, resident in found.items():
        plans = {plan for plan in compiled.plans if plan.users.get(buffer)}
        is_written = buffer in compiled.program.outputs.values() or any(
            buffer in plan.written for plan in plans
        )
        if plans and not is_written and not resident.is_scattered:
            kind = replace(resident.shape, lines=0, place_bits=0)
            if not (
                group := next((each for each in groups if each[0] == kind and not each[1] & plans), None)
            ):
                groups.append(group := (kind, set(), []))
            group[1].update(plans)
            group[2].append(buffer)
    for kind, _, buffers in groups:
        shapes = [found[each].shape for each in buffers]
        shape = replace(
            kind, lines=max(s.lines for s in shapes), place_bits=max(s.place_bits for s in shapes)
        )
        found |= {each: replace(found[each], shape=shape, owner=buffers[0]) for each in buffers}
    return found


def _resident(compiled: Compiled, buffer: Buffer, base: Expr, uses: Uses, strides: Strides) -> Resident:
    size, lanes, bus = buffer.element_type.dtype.itemsize, buffer.lanes, compiled.bus // 8
    row = as_expr(buffer.packing.row if buffer.packing else buffer.shape[-1]) if buffer.shape else as_expr(1)
    count = as_expr(math.prod(buffer.shape[:-1], start=row))
    whole = math.gcd(lanes, row.low if row.low == row.high else 1)
    granule = whole if math.prod(buffer.sizes[:-1]) > 1 else lanes
    line = (
        max(LINE_BYTES, bus * (WIDE_LINE_WORDS if lanes > 1 and 4 * lanes * size > bus else LEAST_LINE_WORDS))
        // size
    )

    sites = [plan.users.get(buffer, []) for plan in compiled.plans]
    most = max((sum(not site.writes for site in own) for own in sites), default=0)
    loads = [use for use in uses if isinstance(use[0], Load)]
    near = max(NEAR_BYTES, lanes * size)
    is_scattered = any(stride > near for use in uses for stride in strides.moving(*use)[:1])
    takes_turns = any(
        getattr(loop, "threads", 1) > 1 and strides.of(a, loop) for a, loops in loads for loop in loops
    )
    walks_once = most < 2 and all(strides.of(access, loop) for access, loops in loads for loop in loops)
    lines = THREAD_LINES if takes_turns else FEW_LINES if walks_once and not is_scattered else MANY_LINES

    ahead, parts = 1 if is_scattered else 2, 4
    if lanes > 1 and not is_scattered:
        parts, longest = (
            min(PACKED_PARTS, line // lanes),
            max((_walk(*use, strides) for use in loads), default=0),
        )
        needed = -(-(HIDDEN_CYCLES + line * size // bus) * parts // (line // lanes * (parts - 1)))
        ahead = max(min(needed, parts - 1, int(longest) // (2 * line * size)), 1)
        lines = max(lines, most * (ahead + 2))
    touched = most * (1 + (granule < lanes))
    lines = min(max(lines, 2 * touched), max(-(-count.high // line), 2))
    place_bits = max(Banking.of(buffer).address_type.width, line.bit_length())
    shape = CacheShape(
        8 * size,
        line,
        1 << ceil_log2(lines),
        place_bits,
        lanes,
        granule,
        min(parts, line // lanes),
        _writes_around(compiled, buffer, uses, line * size),
    )
    is_masked = whole < lanes or any(site.mask for own in sites for site in own)
    is_long = row.high * size >= LONG_LINE * bus or math.prod(buffer.sizes[:-1]) == 1
    ends_short = is_long and all(is_leading(site.mask) for own in sites for site in own if site.mask)
    return Resident(base, count, shape, is_scattered, ahead, is_masked, ends_short, buffer)


def _writes_around(compiled: Compiled, buffer: Buffer, uses: Uses, line_bytes: int) -> bool:
    """Whether what is stored is not loaded again soon: not by the same pipeline, or only after a long sweep."""
    stores = [use for use in uses if isinstance(use[0], Store)]
    kinds = [{site.writes for site in plan.users.get(buffer, ())} for plan in compiled.plans]
    if {False, True} not in kinds:
        return {True} in kinds
    definitions = definitions_in(compiled.program.body)
    return bool(stores) and all(
        _sweep(*store, uses, definitions) * buffer.type.width >= 8 * LONG_SWEEP * line_bytes
        for store in stores
    )


def _sweep(store: Element, loops: tuple[While, ...], uses: Uses, definitions: Mapping[Node, Node]) -> int:
    """The steps in a row for which a store moves up through its buffer, and no other access is anywhere else."""

    def through(node: Node) -> Node | None:
        return node.args[0] if isinstance(node.op, ops.Bits) else definitions.get(node)

    def place(access: Element) -> ex.Affine:
        sizes, found = access.buffer.sizes, ex.Affine()
        for axis, subscript in enumerate(access.subscripts):
            found = ex.plus(found, ex.affine(subscript, through), math.prod(sizes[axis + 1 :]))
        return found

    own, steps, span = place(store), 1, 0
    for loop in loops if all(getattr(loop, "threads", 1) == 1 for loop in loops) else ():
        if not isinstance(loop, For) or (stride := own.get(loop.counter, 0) * loop.step) <= span:
            break
        if any(loop in around and place(other) != own for other, around in uses):
            break
        # A loop may have more trips than its axis has places, to fill a window.
        room = next((size for size in accumulate(store.buffer.sizes[::-1], mul) if size > stride), 1)
        steps, span = steps * loop.most_trips, min(span + stride * (loop.most_trips - 1), room - 1)
    return steps


def _walk(access: Element, loops: tuple[While, ...], strides: Strides) -> float:
    """The bytes that an access passes before it jumps, or its pipeline ends."""
    span: float = access.buffer.type.width // 8
    for loop in loops:
        if (
            not isinstance(loop, For)
            or loop.apart
            or (stride := strides.of(access, loop) * loop.lanes) > 2 * span
        ):
            break
        span += stride * (loop.most_trips - 1)
    return span
