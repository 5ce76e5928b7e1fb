"""The values to try for the run-time counts that set a graph's rates.

A count may be any expression of registers, such as `n % 100 + 1`, whose extremes lie anywhere in the registers' ranges.
So the values are chosen from the range of each count itself, and a setting gives them under the count's text.
"""

import itertools
from collections.abc import Mapping, Sequence

from tilewright.hls.graph.graph import Graph
from tilewright.hls.values.expr import OPERATORS, BinaryExpr, Choice, Expr, Register, Settings

LOWEST, HIGHEST = 12, 6
"""How many values are tried at each end of a count's range."""
MOST_POINTS = 1 << 14
"""With more combinations of values than this, only some are looked at."""

Point = tuple[int, ...]
"""A value for each count."""


def count_in(count: Expr, settings: Settings) -> int:
    """The value of one of `Node.rate_expressions`, in a job or in a trial."""
    return settings[str(count)] if str(count) in settings else count.value(settings)


def rate_settings(graph: Graph) -> list[dict[str, int]]:
    """Each count at the values near both of its ends, with the others at their least, their most, and alike."""
    found = (count for node in graph.nodes for count in node.rate_expressions())
    counts = {str(count): count for count in found if count.low < count.high}
    chosen: dict[Point, None] = {}
    for terms in (_independent(list(counts.values())), counts):
        points, complete = _points(list(counts.values()), terms)
        for place in range(len(counts)):
            for value in _ends(sorted({point[place] for point in points})):
                among = [point for point in points if point[place] == value]
                alike = min(among, key=lambda point: max(point) - min(point))
                chosen |= dict.fromkeys([alike, min(among, key=sum), max(among, key=sum)])
        # Where some combinations were left out, the counts also vary as if they shared nothing.
        if complete:
            break
    return [dict(zip(counts, point, strict=True)) for point in chosen]


def _ends(values: Sequence[int]) -> list[int]:
    return [*values[:LOWEST], *values[-HIGHEST:]]


def _operands(term: Expr) -> tuple[Expr, ...]:
    if isinstance(term, Choice):
        return term.flag, term.if_set, term.if_clear
    return (term.left, term.right) if isinstance(term, BinaryExpr) else ()


def _independent(counts: Sequence[Expr]) -> dict[str, Expr]:
    """The largest parts of `counts` of which no two share a register. `c` and `2 * c` have the one part `c`."""
    terms = {str(count): count for count in counts}
    while shared := [
        text
        for (text, term), (_, other) in itertools.permutations(terms.items(), 2)
        if _operands(term) and {r.name for r in term.registers()} & {r.name for r in other.registers()}
    ]:
        parts = _operands(terms.pop(max(shared, key=len)))
        terms |= {str(part): part for part in parts if part.low < part.high}
    return terms


def _legal(term: Expr) -> range:
    step = term.multiple if isinstance(term, Register) else 1
    return range(term.low + -term.low % step, term.high + 1, step)


def _points(counts: Sequence[Expr], terms: Mapping[str, Expr]) -> tuple[list[Point], bool]:
    """The counts for combinations of values of `terms`, and whether those were all the combinations."""
    ranges = [_legal(term) for term in terms.values()]
    most = int(MOST_POINTS ** (1 / max(len(ranges), 1)))
    ends = sorted({value for each in ranges for value in _ends(each)})
    if complete := not any(each[most:] for each in ranges):
        rows = list(itertools.product(*ranges))
    else:
        # The terms move together, and each moves alone with the others at either end.
        rows = [tuple(_nearest(each, value) for each in ranges) for value in ends]
        for place, end in itertools.product(range(len(ranges)), (0, -1)):
            others = [each[end] for each in ranges]
            values = {*ranges[place][: MOST_POINTS // len(ranges)], *_ends(ranges[place])}
            rows += [(*others[:place], value, *others[place + 1 :]) for value in values]
    given = (dict(zip(terms, row, strict=True)) for row in rows)
    return sorted({tuple(_value(count, values) for count in counts) for values in given}), complete


def _nearest(legal: range, value: int) -> int:
    return min(max(value - value % legal.step, legal[0]), legal[-1])


def _value(term: Expr, given: Mapping[str, int]) -> int:
    if (text := str(term)) in given:
        return given[text]
    if not (values := [_value(operand, given) for operand in _operands(term)]):
        return term.low
    if isinstance(term, BinaryExpr):
        return min(max(int(OPERATORS[term.symbol](*values)), term.low), term.high)
    return values[1] if values[0] else values[2]
