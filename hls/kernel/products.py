"""Products of two signals: cut to fit the target's DSP blocks, or turned into sums of partial products."""

from tilewright.hls.analysis.live_bits import demand
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Graph, Node, rewrite
from tilewright.hls.targets import Target
from tilewright.hls.values.source import Line

Term = tuple[Node, int]

SMALLEST_DSP_PRODUCT = 9
"""Yosys leaves a product of fewer bits than this in LUTs."""
SLIVER_BITS = 5
"""With `multipliers="mixed"`, up to this many low bits of an operand go to logic, if the rest fits a DSP block."""


def map_products(graph: Graph, target: Target, multipliers: str) -> Graph:
    """Leave only multiplications that fit one DSP block each."""
    live, sliver = demand(graph), SLIVER_BITS if multipliers == "mixed" else 0
    in_logic = multipliers == "logic" or not (
        multipliers == "dsp" or target.prefers_dsp or target.standard_cells
    )

    def replace(node: Node, args: list[Node]) -> Node:
        if not isinstance(node.op, ops.Mul):
            return node.on(args)
        bits = live[node].bit_length()
        narrow, wide = sorted(args, key=lambda arg: min(arg.width, bits))
        small = narrow.width < 3 or min(bits, node.width) < SMALLEST_DSP_PRODUCT
        over = min(wide.signed_width, bits) - target.multiplier_shape[0]
        if small or in_logic:
            terms = _partial_products(wide, narrow, node.line)
        elif 0 < over <= sliver and narrow.signed_width <= target.multiplier_shape[1]:
            terms = _partial_products(narrow, ops.field(wide, 0, over, node.line), node.line)
            terms.append((ops.multiplier(ops.shr(wide, over, node.line), narrow, node.line), 1 << over))
        else:
            terms = dsp_products(wide, narrow, bits, target, node.line)
        total = ops.linear(terms, 0, node.line)
        return total if total in args else ops.within(total, node.low, node.high)

    return rewrite(graph, replace)


def dsp_products(a: Node, b: Node, bits: int, target: Target, line: Line | None) -> list[Term]:
    """Terms that add up to `a * b`. Those that reach its low `bits` bits fit one DSP block each."""
    shape = target.multiplier_shape
    ways = [_cut(a, b, bits, shape, line), _cut(b, a, bits, shape, line)]
    return min(ways, key=lambda terms: sum(scale >> bits == 0 for _, scale in terms))


def _cut(a: Node, b: Node, bits: int, shape: tuple[int, int], line: Line | None) -> list[Term]:
    return [
        (ops.multiplier(x, y, line), 1 << (i + j))
        for y, j in _pieces(b, bits, shape[1], line)
        for x, i in _pieces(a, bits - j, shape[0], line)
    ]


def _pieces(node: Node, bits: int, limit: int, line: Line | None) -> list[tuple[Node, int]]:
    """`node` as pieces and their positions: unsigned ones, then the rest, which keeps the sign."""
    pieces, start = [], 0
    while min(node.signed_width, bits) - start > limit:
        width = limit - 1
        if 0 < bits - start - width < SMALLEST_DSP_PRODUCT < limit // 2:
            width = bits - start - SMALLEST_DSP_PRODUCT
        pieces.append((ops.field(node, start, width, line), start))
        start += width
    return [*pieces, (ops.shr(node, start, line), start)]


def _partial_products(wide: Node, narrow: Node, line: Line | None) -> list[Term]:
    """A row for each bit of `narrow`, or for each two bits where that repays the adder for `3 * wide`."""
    plain = narrow.width - narrow.signed
    paired = plain // 2 * 2 if plain >= 6 else 0
    zero, double, triple = (ops.linear([(wide, factor)], 0, line) for factor in (0, 2, 3))
    terms = []
    for bit in (*range(0, paired, 2), *range(paired, narrow.width)):
        odd = ops.field(narrow, bit, 1, line)
        row = ops.select(odd, wide, zero, line)
        if bit < paired:
            row = ops.select(
                ops.field(narrow, bit + 1, 1, line), ops.select(odd, triple, double, line), row, line
            )
        terms.append((row, (1 if bit < plain else -1) << bit))
    return terms
