"""Where each element of a RAM lies among its banks, and which accesses can never want the same bank."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import Buffer, Place
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.types import Type, Words


class Residue(NamedTuple):
    """A subscript modulo the `banks` of its axis: `offset`, plus each of `terms` times its factor."""

    terms: frozenset[tuple[Node, int]]
    offset: int
    banks: int


@dataclass(frozen=True)
class BankSet:
    """The banks that an access may use."""

    residues: tuple[Residue, ...]

    @functools.cached_property
    def banks(self) -> frozenset[int]:
        found = [0]
        for terms, offset, banks in self.residues:
            step = math.gcd(banks, *(factor for _, factor in terms))
            found = [bank * banks + own for bank in found for own in range(offset % step, banks, step)]
        return frozenset(found)

    def avoids(self, other: "BankSet") -> bool:
        """Whether two accesses of one iteration always use different banks."""
        pairs = zip(self.residues, other.residues, strict=True)
        return (
            any(a.terms == b.terms and a.offset != b.offset for a, b in pairs) or not self.banks & other.banks
        )


def times(node: Node, factor: int) -> Node:
    """With an adder, where that is enough."""
    low = factor & -factor
    return (
        ex.add(ex.mul(node, factor - low), ex.mul(node, low))
        if factor.bit_count() == 2
        else ex.mul(node, factor)
    )


def _strides(sizes: Sequence[Any]) -> list[Any]:
    return [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]


def _total(nodes: Sequence[Node], sizes: Sequence[int]) -> Node:
    """The place of an element of an array of `sizes`, in C order."""
    return functools.reduce(ex.add, list(map(times, nodes, _strides(sizes)))[::-1], ex.FALSE)


@dataclass(frozen=True)
class Banking:
    """An element's address is its word times the count of banks, plus its bank.

    Along each axis, the low bits of the subscript choose the bank, and the rest the word. A buffer that has banks along
    its last axis alone is flat: it counts as one axis, so its addresses are in C order and have no gaps.
    """

    shape: tuple[int, ...]
    given: tuple[int, ...] = ()
    pitches: tuple[Node, ...] = ()
    """Of a buffer in memory that is packed, or whose sizes are registers: the elements from one step of each axis to
    the next. The address of a word is then that of its first element."""

    @classmethod
    def of(cls, buffer: Buffer) -> "Banking":
        if (packing := buffer.packing) and buffer.place is Place.MEMORY:
            pitches = [*_strides([*buffer.shape[:-1], packing.row])[:-1], packing.lanes]
            return cls(
                (*buffer.sizes[:-1], buffer.sizes[-1] * packing.lanes), (), tuple(map(ex.of_size, pitches))
            )
        if buffer.is_fixed:
            return cls(buffer.sizes, buffer.banks)
        return cls(buffer.sizes, (), tuple(map(ex.of_size, _strides(buffer.shape))))

    @property
    def is_flat(self) -> bool:
        return math.prod(self.given[:-1]) == 1

    @property
    def sizes(self) -> tuple[int, ...]:
        return (math.prod(self.shape),) if self.is_flat else self.shape

    @property
    def banks(self) -> tuple[int, ...]:
        return (self.count,) if self.is_flat else self.given

    @property
    def count(self) -> int:
        return math.prod(self.given)

    @property
    def words(self) -> list[int]:
        """Along each axis."""
        return [-(-size // banks) for size, banks in zip(self.sizes, self.banks, strict=True)]

    @property
    def strides(self) -> list[int]:
        """In words."""
        return _strides(self.words)

    @property
    def depth(self) -> int:
        return math.prod(self.words)

    @property
    def address_type(self) -> Type:
        return Type.holding(0, max(self.depth * self.count - 1, 0))

    def lanes(self, most: int) -> int:
        """How many consecutive elements, up to `most`, can move between the banks and a stream in a clock."""
        return math.gcd(most, self.count) if self.is_flat else math.gcd(most, self.given[-1], self.shape[-1])

    def _along(self, subscripts: Sequence[Node]) -> Sequence[Node]:
        if self.pitches:
            pairs = zip(subscripts[::-1], self.pitches[::-1], strict=True)
            return [
                functools.reduce(
                    ex.add, (times(at, by.low) if by.is_const else ex.mul(at, by) for at, by in pairs)
                )
            ]
        return [_total(subscripts, self.shape)] if self.is_flat else subscripts

    def address(self, subscripts: Sequence[Node]) -> Node:
        along = list(zip(self._along(subscripts), self.banks, strict=True))
        address = along[0][0]
        if not self.is_flat:
            word = _total([ex.shr(node, banks.bit_length() - 1) for node, banks in along], self.words)
            low = (
                ex.mul(ex.and_(node, banks - 1), s)
                for (node, banks), s in zip(along, _strides(self.banks), strict=True)
            )
            address = ex.or_(ex.mul(word, self.count), functools.reduce(ex.or_, low))
        return ex.wrap(address, self.address_type)

    def addresses(self) -> Words:
        """Of all elements, in C order."""
        words, banks = zip(*map(np.divmod, np.indices(self.sizes), self.banks), strict=True)
        return np.ravel_multi_index((*words, *banks), (*self.words, *self.banks)).ravel()

    def passed_at(self, times: Words) -> Words:
        """When a walk in C order has passed each address and all below it, given when it passes each element."""
        first = next((axis for axis, banks in enumerate(self.banks) if banks > 1), 0)
        group, found = (
            self.strides[first] * self.count if not self.is_flat else 1,
            np.zeros(self.address_type.high + 1, int),
        )
        np.maximum.at(found, self.addresses() // group * group, times)
        return np.maximum.accumulate(found)

    def reach(
        self, subscripts: Sequence[Node], through: Callable[[Node], Node | None] = lambda _: None
    ) -> BankSet:
        """`through` is as for `affine`."""

        def residue(node: Node, banks: int) -> Residue:
            def inner(part: Node) -> Node | None:
                keeps = isinstance(part.op, ops.Bits) and 1 << part.op.to.width >= banks
                return part.args[0] if keeps else through(part)

            sum = ex.affine(node, inner) if banks > 1 else {}
            terms = frozenset(
                (term, factor % banks) for term, factor in sum.items() if term and factor % banks
            )
            return Residue(terms, sum.get(None, 0) % banks, banks)

        return BankSet(
            tuple(itertools.starmap(residue, zip(self._along(subscripts), self.banks, strict=True)))
        )
