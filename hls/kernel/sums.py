"""Sums of constant products become adders, shared between all the sums in a graph.

Operands that share a coefficient are added before they are multiplied, and pairs of terms that several sums
hold are computed once. The products that are left go to DSP blocks or to a shift-add network, and what each
sum then has to add becomes a balanced tree.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

from tilewright.hdl.sizes import ceil_div
from tilewright.hls.analysis.live_bits import demand
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Graph, Node, is_shift, ordered, share
from tilewright.hls.kernel import shallow, shift_add
from tilewright.hls.kernel.pairs import Sums, Term, eliminate_pairs
from tilewright.hls.kernel.products import dsp_products
from tilewright.hls.kernel.trees import Trees
from tilewright.hls.targets import Target
from tilewright.hls.values.source import Line

LUTS_PER_DSP = 120
"""With `multipliers="auto"`, constant products take DSP blocks only where each saves this many LUTs."""
MAX_PAIRS = 400_000
"""Sums with more pairs of terms than this are not searched for common ones."""


def map_sums(
    graph: Graph, target: Target, multipliers: str, late: set[Node], ii: int = 1, *, few_levels: bool = False
) -> Graph:
    """Leave only sums that are wiring or one adder. The inputs in `late` are added last.

    A DSP block serves `ii` products. With `few_levels`, sums share only what `shallow` finds.
    """
    order = ordered(graph)
    symbol = {node: index for index, node in enumerate(order)}
    sums = {node: node.op.terms(node.args) for node in order if isinstance(node.op, ops.Linear)}
    rows = {node: len(order) + symbol[node] for node in sums}
    plan = _SumPlan({row: [(symbol[arg], f) for arg, f in sums[node]] for node, row in rows.items()}, order)
    if multipliers == "dsp" or not few_levels:
        plan.add_before_multiplying()
        plan.share_pairs()
    plan.place_products(target, multipliers, ii, few_levels)

    live = demand(graph)
    builder = _Builder(plan, list(rows.values()), target)
    new = builder.variables
    for node in order:
        if isinstance(node.op, ops.Linear):
            made = builder.row(rows[node], node, node.op.offset, live[node].bit_length())
        else:
            made = node.on(new[symbol[arg]] for arg in node.args)
        if node in late:
            builder.trees.add_last(made)
        new[symbol[node]] = made
    return share([new[symbol[node]] for node in graph])


class _SumPlan:
    """The sums as symbols. Symbol `i` below `len(order)` is the value of node `order[i]`."""

    def __init__(self, sums: Sums, order: list[Node]) -> None:
        self.sums, self.order = sums, order
        self.symbols = itertools.count(2 * len(order))
        self.dsps: dict[int, Term] = {}
        """The symbols that are one symbol times a constant, in a DSP block."""

    def define(self, terms: list[Term]) -> int:
        self.sums[symbol := next(self.symbols)] = terms
        return symbol

    def add_before_multiplying(self) -> None:
        self._eliminate(abs)
        for row, terms in list(self.sums.items()):
            groups: dict[int, list[Term]] = defaultdict(list)
            for symbol, factor in terms:
                groups[abs(factor)].append((symbol, factor))
            self.sums[row] = []
            for size, group in groups.items():
                if len(group) > 1 and not is_shift(size):
                    lead = max(factor for _, factor in group)
                    group = [(self.define([(symbol, factor // lead) for symbol, factor in group]), lead)]
                self.sums[row] += group

    def share_pairs(self) -> None:
        self._eliminate(bool)

    def _eliminate(self, kind: Callable[[int], Hashable]) -> None:
        """Search only the terms whose symbols occur twice, since no others can be in a common pair."""
        count = Counter(symbol for terms in self.sums.values() for symbol, _ in terms)
        common = {row: [term for term in terms if count[term[0]] > 1] for row, terms in self.sums.items()}
        sizes = Counter((row, kind(factor)) for row, terms in common.items() for _, factor in terms)
        if sum(size * size for size in sizes.values()) > 2 * MAX_PAIRS:
            return
        eliminate_pairs(common, self.symbols, kind=kind)
        for row, terms in common.items():
            self.sums[row] = terms + [term for term in self.sums.get(row, ()) if count[term[0]] == 1]

    def place_products(self, target: Target, multipliers: str, ii: int, few_levels: bool) -> None:
        for variables, rows in self._matrices():
            column = {symbol: index for index, symbol in enumerate(variables)}
            parts = {
                row: shift_add.normal(tuple(sorted((column[s], f) for s, f in self.sums[row] if s in column)))
                for row in rows
            }
            matrix = tuple(sorted({part for part, _ in parts.values()}))
            if multipliers == "dsp":
                self._use_dsps(rows, column)
                continue
            if few_levels:
                network = shallow.network([self._width(symbol) for symbol in variables], matrix)
            else:
                network = shift_add.network(len(variables), matrix)
            may_use_dsps = multipliers != "logic" and target.prefers_dsp
            quicker = few_levels and shallow.suits_dsp(matrix)
            if may_use_dsps and (quicker or self._dsps_pay(variables, matrix, network, target, ii)):
                self._use_dsps(rows, column)
                continue
            renamed = dict(enumerate(variables)) | {symbol: next(self.symbols) for symbol in network}
            self.sums |= {renamed[s]: [(renamed[v], f) for v, f in terms] for s, terms in network.items()}
            product = {part: renamed[len(variables) + index] for index, part in enumerate(matrix)}
            for row, (part, scale) in parts.items():
                self.sums[row] = [(product[part], scale), *(t for t in self.sums[row] if t[0] not in column)]

    def _matrices(self) -> list[tuple[list[int], list[int]]]:
        """The constant products, as groups of variables and rows that have none in common."""
        factors = {row: [s for s, f in terms if not is_shift(f)] for row, terms in self.sums.items()}
        readers = defaultdict(list)
        for row, symbols in factors.items():
            for symbol in symbols:
                readers[symbol].append(row)
        groups = []
        while readers:
            variables = [next(iter(readers))]
            rows: dict[int, None] = {}
            for variable in variables:
                for row in readers.pop(variable):
                    if row not in rows:
                        rows[row] = None
                        variables += [symbol for symbol in factors[row] if symbol not in variables]
            groups.append((sorted(variables), list(rows)))
        return groups

    def _width(self, symbol: int) -> int:
        if symbol < len(self.order):
            return self.order[symbol].width
        if symbol in self.dsps:
            return self._width(self.dsps[symbol][0]) + self.dsps[symbol][1].bit_length()
        return max(self._width(s) + abs(factor).bit_length() for s, factor in self.sums[symbol])

    def _dsps_pay(
        self, variables: list[int], matrix: tuple[shift_add.Row, ...], network: Sums, target: Target, ii: int
    ) -> bool:
        widths = [self._width(symbol) for symbol in variables]
        wide, narrow = target.multiplier_shape
        products = {
            shift_add.normal((term,))[0][0] for row in matrix for term in row if not is_shift(term[1])
        }
        blocks = sum(
            ceil_div(widths[c], wide) * ceil_div(factor.bit_length() + 1, narrow) for c, factor in products
        )
        saved = shift_add.adders(network) - sum(len(row) - 1 for row in matrix)
        multiplexers = (ii > 1) * blocks * max(widths) // 2
        return saved * (max(widths) + 4) > LUTS_PER_DSP * ceil_div(blocks, ii) + multiplexers

    def _use_dsps(self, rows: list[int], variables: dict[int, int]) -> None:
        known: dict[Term, int] = {}
        for row in rows:
            for index, term in enumerate(self.sums[row]):
                if term[0] in variables and not is_shift(term[1]):
                    (odd,), scale = shift_add.normal((term,))
                    if odd not in known:
                        known[odd] = next(self.symbols)
                        self.dsps[known[odd]] = odd
                    self.sums[row][index] = (known[odd], scale)


class _Builder:
    """Makes the nodes for a plan's symbols. A symbol that is read once joins its reader's tree."""

    def __init__(self, plan: _SumPlan, rows: list[int], target: Target) -> None:
        self.plan, self.target, self.trees = plan, target, Trees(target)
        self.variables: dict[int, Node] = {}
        self.made: dict[int, tuple[Node, int]] = {}
        self.readers = Counter(rows)
        self.readers.update(symbol for terms in plan.sums.values() for symbol, _ in terms)
        self.readers.update(symbol for symbol, _ in plan.dsps.values())

    def row(self, symbol: int, node: Node, offset: int, bits: int) -> Node:
        total = self.trees.total(self._terms(symbol, 1, node.line), offset, bits, node.line)
        return self.trees.narrowed(total, node.low, node.high)

    def _terms(self, symbol: int, scale: int, line: Line | None) -> list[tuple[Node, int]]:
        if symbol in self.variables:
            return [(self.variables[symbol], scale)]
        if self.readers[symbol] == 1:
            return [(node, factor * scale) for node, factor in self._parts(symbol, line)]
        node, factor = self._node(symbol, line)
        return [(node, factor * scale)]

    def _node(self, symbol: int, line: Line | None) -> tuple[Node, int]:
        if symbol in self.variables:
            return self.variables[symbol], 1
        if symbol not in self.made:
            self.made[symbol] = self.trees.scaled(self._parts(symbol, line), line)
        return self.made[symbol]

    def _parts(self, symbol: int, line: Line | None) -> list[tuple[Node, int]]:
        if symbol not in self.plan.dsps:
            return [term for s, factor in self.plan.sums[symbol] for term in self._terms(s, factor, line)]
        operand, factor = self.plan.dsps[symbol]
        node, scale = self._node(operand, line)
        constant = ops.const(factor if scale > 0 else -factor)
        products = dsp_products(node, constant, node.width + constant.signed_width, self.target, line)
        return [(product, weight * abs(scale)) for product, weight in products]
