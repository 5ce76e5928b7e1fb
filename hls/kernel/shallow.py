"""Shift-add networks of few levels, for `@kernel(shallow=True)`.

Each product falls apart into signed powers of two, all of which join their sum's tree. Only small groups of those
terms are shared between sums, and only where that saves more bits in the trees than the group's own adder has.
"""

import itertools
import math
from collections.abc import Sequence

from tilewright.hls.kernel.pairs import Eliminator, Pattern, Sums
from tilewright.hls.kernel.shift_add import Row, digit_count, digits

LEVELS = 2
"""Of shared adders, before a sum's own tree."""
BLOCK = 16
"""The columns that are searched together. The time grows with it."""
LUTS_PER_BIT = 0.7
"""What a tree pays for each bit of a term."""
DSP_DIGITS = 4
"""With so many signed powers of two, a product in adders is about as slow as a DSP block."""


def suits_dsp(rows: tuple[Row, ...]) -> bool:
    """Whether the matrix is one long constant, which has no adders to share with another."""
    return len(rows) == len(rows[0]) == 1 and digit_count(rows[0][0][1]) >= DSP_DIGITS


def network(widths: Sequence[int], rows: tuple[Row, ...]) -> Sums:
    """As `shift_add.network`, for a vector whose words have these `widths`."""
    columns = len(widths)
    symbols = itertools.count(columns + len(rows))
    blocks: dict[int, Sums] = {}
    for symbol, row in enumerate(rows, columns):
        for column, factor in row:
            terms = blocks.setdefault(column // BLOCK, {}).setdefault(symbol, [])
            terms += [(column, digit) for digit in digits(factor)]
    sums: Sums = {}
    for block in blocks.values():
        _ByBits(block, widths).run(symbols)
        for symbol, terms in block.items():
            sums.setdefault(symbol, []).extend(terms)
    return sums


class _ByBits(Eliminator):
    def __init__(self, sums: Sums, widths: Sequence[int]) -> None:
        self.spans = {symbol: 1 << widths[symbol] for terms in sums.values() for symbol, _ in terms}
        self.levels = dict.fromkeys(self.spans, 0)
        super().__init__(sums)

    def _span(self, pattern: Pattern) -> int:
        a, p, b, q = pattern
        return self.spans[a] * abs(p) + self.spans[b] * abs(q)

    def may_pair(self, symbol: int) -> bool:
        return self.levels[symbol] < LEVELS

    def worth(self, pattern: Pattern, count: int) -> float:
        """In LUTs. The low bits of one term pass the adder as wires."""
        a, p, b, q = pattern
        width = (self._span(pattern) - 1).bit_length()
        saved = (self.spans[a] - 1).bit_length() + (self.spans[b] - 1).bit_length() - width
        return count * saved * LUTS_PER_BIT - (width - math.log2(abs(p * q)))

    def define(self, symbol: int, pattern: Pattern) -> None:
        super().define(symbol, pattern)
        self.spans[symbol] = self._span(pattern)
        self.levels[symbol] = 1 + max(self.levels[pattern[0]], self.levels[pattern[2]])
