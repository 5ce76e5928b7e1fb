"""How far each access moves through its buffer from one iteration of a loop to the next."""

import math
from collections.abc import Iterator

from tilewright.hls.analysis.uses import definitions_in, sources_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import Body, Element, For, While, bodies_of
from tilewright.hls.ir.graph import Node

NEAR_BYTES = 32
"""An access that moves by no more than this walks along its buffer."""


def accesses_in(body: Body, round_it: tuple[While, ...] = ()) -> Iterator[tuple[Element, tuple[While, ...]]]:
    """Each with the loops round it, the innermost first."""
    for each in body:
        if isinstance(each, Element):
            yield each, round_it
        for inner in bodies_of(each).values():
            yield from accesses_in(inner, (each, *round_it) if isinstance(each, While) else round_it)


class Strides:
    def __init__(self) -> None:
        self._known: dict[While, tuple[dict[Node, list[Node]], dict[Node, Node], dict[Node, float]]] = {}

    def of(self, access: Element, loop: While) -> float:
        """In bytes for each lane, at most, with inner loops held still. It is infinite where data decides."""
        sizes = access.buffer.sizes
        elements = sum(
            self._slope(s, loop) * math.prod(sizes[n + 1 :]) for n, s in enumerate(access.subscripts)
        )
        return elements * -(-access.buffer.type.width // 8) / (loop.lanes if isinstance(loop, For) else 1)

    def moving(self, access: Element, loops: tuple[While, ...]) -> list[float]:
        """Its stride in each of `loops` that moves it."""
        return [stride for loop in loops if (stride := self.of(access, loop))]

    def is_scattered(self, access: Element, loops: tuple[While, ...]) -> bool:
        return any(stride > NEAR_BYTES for stride in self.moving(access, loops)[:1])

    def _slope(self, node: Node, loop: While) -> float:
        if loop not in self._known:
            counters = {loop.counter: float(abs(loop.step))} if isinstance(loop, For) else {}
            self._known[loop] = sources_in([loop]), definitions_in(loop.body), counters
        sources, _, slopes = self._known[loop]
        for part in (part for part in ex.in_order([node]) if part not in slopes):
            args = [slopes[arg] for arg in part.args]
            if part in sources:
                # A variable that is worked out from itself finds this.
                slopes[part] = math.inf
                slopes[part] = self._of_variable(part, loop)
            elif not any(args):
                slopes[part] = 0
            elif isinstance(part.op, ops.Linear):
                slopes[part] = sum(abs(factor) * slopes[arg] for arg, factor in part.op.terms(part.args))
            elif isinstance(part.op, ops.Shr):
                slopes[part] = args[0] / (1 << part.op.constant_bits)
            elif isinstance(part.op, ops.Mul):
                pairs = zip(args, part.args[::-1], strict=True)
                slopes[part] = sum(slope * max(-other.low, other.high) for slope, other in pairs if slope)
            else:
                slopes[part] = math.inf if math.inf in args else max(args)
        return slopes[node]

    def _of_variable(self, variable: Node, loop: While) -> float:
        sources, definitions, _ = self._known[loop]
        if variable in loop.first:
            gap = ex.gap(ex.affine(loop.following.get(variable, variable), definitions.get), {variable: 1})
            return math.inf if gap is None else abs(gap)
        slope = max(self._slope(source, loop) for source in sources[variable])
        is_loaded = any(getattr(each, "target", None) is variable for each, _ in accesses_in(loop.body))
        return math.inf if slope and is_loaded else slope
