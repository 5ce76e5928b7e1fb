"""Shift-add networks that multiply a vector by a constant matrix, found by a short search for few adders."""

import itertools
from collections.abc import Iterator
from functools import lru_cache
from random import Random

from tilewright.hls.ir.graph import trailing_zeros
from tilewright.hls.kernel.pairs import Sums, Term, eliminate_pairs

Row = tuple[Term, ...]
"""A row of a sparse matrix, as (column, coefficient)."""

EFFORT = 60_000
"""About how many pairs of digits the search of one matrix may look at."""
MAX_TRIALS = 48


@lru_cache(maxsize=4096)
def network(columns: int, rows: tuple[Row, ...]) -> Sums:
    """Sums whose coefficients are all powers of two. Callers must not change the result.

    Symbols below `columns` are the vector, the next `len(rows)` the products, and the rest inner sums.
    """
    pairs = sum(sum(digit_count(factor) for _, factor in row) ** 2 // 2 for row in rows)
    candidates = [_by_column(columns, rows)] if columns > 1 else []
    if pairs <= EFFORT or columns == 1:
        for trial in range(max(2, min(MAX_TRIALS, EFFORT // max(pairs, 1)))):
            candidates.append(_search(columns, rows, trial))
    return min(candidates, key=_cost)


def adders(sums: Sums) -> int:
    return sum(len(terms) - 1 for terms in sums.values())


def digit_count(number: int) -> int:
    """The fewest signed powers of two that add up to `number`."""
    return (3 * abs(number) ^ abs(number)).bit_count()


def digits(number: int, random: Random | None = None) -> list[int]:
    """A shortest list of signed powers of two that add up to `number`: the canonical one, or a random one."""
    found = []
    while number:
        lowest = number & -number
        options = [d for d in (lowest, -lowest) if digit_count(number - d) < digit_count(number)]
        canonical = lowest if not number & (lowest << 1) else -lowest
        found.append(random.choice(options) if random else canonical)
        number -= found[-1]
    return found


def normal(row: Row) -> tuple[Row, int]:
    """`row` with its common power of two and its first sign taken out, and that factor."""
    scale = (1 if row[0][1] > 0 else -1) << min(trailing_zeros(factor) for _, factor in row)
    return tuple((column, factor // scale) for column, factor in row), scale


def _cost(sums: Sums) -> tuple[int, int]:
    """Adders, and then a measure of their widths."""
    gains: dict[int, int] = {}

    def gain(symbol: int) -> int:
        if symbol not in gains:
            gains[symbol] = sum(gain(s) * abs(factor) for s, factor in sums.get(symbol, ())) or 1
        return gains[symbol]

    return adders(sums), sum(gain(s).bit_length() for terms in sums.values() for s, _ in terms)


def _search(columns: int, rows: tuple[Row, ...], trial: int) -> Sums:
    random = Random(trial) if trial > 1 else None
    sums: Sums = {columns + index: list(row) for index, row in enumerate(rows)}
    if trial % 4 != 1:
        sums = _differences(columns, rows)
    sums = {s: [(v, d) for v, factor in terms for d in digits(factor, random)] for s, terms in sums.items()}
    eliminate_pairs(sums, itertools.count(columns + len(rows)), random=random)
    return sums


@lru_cache(maxsize=16)
def _differences(columns: int, rows: tuple[Row, ...]) -> Sums:
    """Each row as a shifted copy of a smaller one plus what is left, where that has fewer digits.

    A row leans only on one with no columns but its own, which cannot close a loop in the graph.
    """
    sums: Sums = {}
    by_size = sorted(range(len(rows)), key=lambda index: max(abs(factor) for _, factor in rows[index]))
    for done, index in enumerate(by_size):
        row = dict(rows[index])
        options = [list(rows[index])]
        for other in by_size[max(0, done - 24) : done]:
            if all(column in row for column, _ in rows[other]):
                options += _leaning(row, dict(rows[other]), columns + other)
        sums[columns + index] = min(options, key=lambda terms: sum(digit_count(f) for _, f in terms))
    return sums


def _leaning(row: dict[int, int], base: dict[int, int], symbol: int) -> Iterator[list[Term]]:
    reach = max(map(abs, row.values())).bit_length() - max(map(abs, base.values())).bit_length()
    for scale in (sign << shift for shift in range(reach + 2) for sign in (1, -1)):
        rest = ((column, factor - scale * base.get(column, 0)) for column, factor in row.items())
        yield [(symbol, scale), *(term for term in rest if term[1])]


def _by_column(columns: int, rows: tuple[Row, ...]) -> Sums:
    """A network for the multiples of each variable, and then plain sums of those."""
    symbols = itertools.count(columns + len(rows))
    multiples: list[set[int]] = [set() for _ in range(columns)]
    for column, factor in itertools.chain(*rows):
        multiples[column].add(abs(factor) >> trailing_zeros(factor))
    sums: Sums = {}
    product: dict[Term, int] = {}
    for column, factors in enumerate(multiples):
        odd = sorted(factors - {1})
        part = network(1, tuple(((0, factor),) for factor in odd))
        renamed = {0: column} | {symbol: next(symbols) for symbol in part}
        sums |= {renamed[s]: [(renamed[v], f) for v, f in terms] for s, terms in part.items()}
        product |= {(column, factor): renamed[index] for index, factor in enumerate([1, *odd])}
    for index, row in enumerate(rows):
        scales = [normal((term,))[1] for term in row]
        sums[columns + index] = [(product[c, f // s], s) for (c, f), s in zip(row, scales, strict=True)]
    return sums
