"""The buffers that stay in memory: where each lies, and the shape of its cache."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from amaranth.utils import ceil_log2

from tilewright.hdl.cache import CacheShape
from tilewright.hls.analysis.banking import Banking
from tilewright.hls.analysis.strides import Strides, accesses_in
from tilewright.hls.backends.pipelined.compiled import Compiled
from tilewright.hls.ir.form import Buffer, Load
from tilewright.hls.transforms.place import LINE_BYTES
from tilewright.hls.transforms.turns import THREADS
from tilewright.hls.values.expr import Expr, as_expr

LEAST_LINE_WORDS = 8
FEW_LINES, MANY_LINES, THREAD_LINES = 4, 32, 4 * THREADS
"""For one walk that never comes back; for most else; and for threads, which with fewer evict each other for good."""


@dataclass(frozen=True, eq=False)
class Resident:
    base: Expr
    count: Expr
    """Of its elements in this job."""
    shape: CacheShape
    is_scattered: bool


def residents_of(compiled: Compiled, bases: Mapping[Buffer, Expr]) -> dict[Buffer, Resident]:
    strides, uses, found = Strides(), list(accesses_in(compiled.program.body)), {}
    reads = [Counter(site.store for site in plan.reads) for plan in compiled.plans]
    for buffer, base in bases.items():
        own, most = (
            [use for use in uses if use[0].buffer is buffer],
            max((each[buffer] for each in reads), default=0),
        )
        size = buffer.type.dtype.itemsize
        line = max(LINE_BYTES, LEAST_LINE_WORDS * compiled.bus // 8) // size
        loads = [use for use in own if isinstance(use[0], Load)]
        is_scattered = any(strides.is_scattered(*use) for use in own)
        takes_turns = any(
            getattr(loop, "threads", 1) > 1 and strides.of(a, loop) for a, loops in loads for loop in loops
        )
        walks_once = most < 2 and all(strides.of(access, loop) for access, loops in loads for loop in loops)
        lines = THREAD_LINES if takes_turns else FEW_LINES if walks_once and not is_scattered else MANY_LINES
        lines = min(max(lines, 2 * most), max(-(-buffer.size // line), 2))
        place_bits = max(Banking.of(buffer).address_type.width, line.bit_length())
        found[buffer] = Resident(
            base,
            as_expr(math.prod(buffer.shape, start=as_expr(1))),
            CacheShape(8 * size, line, 1 << ceil_log2(lines), place_bits),
            is_scattered,
        )
    return found
