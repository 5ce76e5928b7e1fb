"""The rows of a tensor that a load or a store moves, in hardware and for the prediction."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, dropwhile, takewhile

from amaranth.hdl import Mux, Value

from tilewright.errors import CompileError
from tilewright.hdl.dma import Rows, WholeRows
from tilewright.hdl.pattern import Flags, TripCount
from tilewright.hls.graph.derived import Derived
from tilewright.hls.graph.loops import Axis, Iteration, Nest
from tilewright.hls.interface.design import Probe
from tilewright.hls.values.expr import Expr, Settings, as_expr, choose
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Type

LOAD_STALL = Probe("load_stall", "Cycles in which the design waited for data that had not been read yet")
STORE_STALL = Probe("store_stall", "Cycles in which a result waited because the store was behind")


@dataclass(frozen=True, eq=False)
class Transfer:
    """`tensor[axes]`, from `offsets` on, in the order of a nest whose last loop runs along a row."""

    tensor: Tensor
    axes: tuple[Axis, ...]
    nests: Sequence[Nest]
    """One, or for a tensor that may lie transposed two, of which `swapped` picks."""
    outer: int = 0
    """How many of the loops enclose a block."""
    offsets: Sequence[int] = ()
    unless: Expr = field(default_factory=lambda: as_expr(0))
    """While this is set, nothing moves."""
    cut: Expr | None = None
    """If given, the first loop within a block cuts its rows into runs: in the first block only, while this is set."""

    def __post_init__(self) -> None:
        """An axis must cover the tensor's, or leave a constant margin that holds its offset. A halo may be shorter."""
        # A size that can only be 1 becomes a constant in any sum, so both sides are compared as sums.
        extents = [extent + 0 for extent in self.tensor.extents]
        if len(self.axes) != len(extents) or not all(
            axis not in axis.factors
            or (0 <= offset <= (spare := extent.high - axis.size.high) and extent.same(axis.size + spare))
            for extent, axis, offset in zip(extents, self.axes, self.offsets, strict=False)
        ):
            raise CompileError(
                f"Tensor {self.tensor.name} has shape ({', '.join(map(str, self.tensor.extents))}), so its axes "
                f"need those sizes, not ({', '.join(str(axis.size) for axis in self.axes)})."
            )

    @property
    def swapped(self) -> Expr:
        return as_expr(0) if self.tensor.transposed is None else self.tensor.transposed

    @property
    def start(self) -> Expr:
        steps = zip(self.offsets, self._steps, strict=False)
        return sum((step * offset for offset, step in steps if offset), self.tensor.address + 0)

    @property
    def longest_row(self) -> int:
        depth = -1 if self.cut is None else self.outer
        return max(nest.extent(nest.loops[-1].axis, depth) for nest in self.nests) * self.tensor.element_bytes

    @property
    def _steps(self) -> tuple[Expr, ...]:
        return (*self.tensor.strides, as_expr(self.tensor.element_bytes))

    def check_tokens(self, user: str, token: Type, bus: int) -> None:
        if bus % token.bits:
            raise CompileError(
                f"{user} moves {token} a clock, which does not divide a bus word of {bus} bits. "
                f"Use {max(bus // token.width, 1)} lanes, or a smaller power of two."
            )

    def expressions(self) -> Iterable[Expr]:
        tensor, sizes = self.tensor, [axis.size for axis in self.nests[0].axes]
        signed = [] if tensor.signed is None else [tensor.signed]
        return [*sizes, self.swapped, tensor.address, *tensor.strides, *signed, self.unless]

    def set_up(self) -> Iterable[Expr]:
        """What must be worked out before the first request."""
        lasts = [
            last // loop.step
            for nest in self.nests
            for n, loop in enumerate(nest.loops)
            for last, _ in nest.lasts(n)
        ]
        return [*lasts, *self.tensor.strides, *([] if self.cut is None else [self.cut])]

    def rows_of(self, settings: Settings) -> Iterator[tuple[Iteration, int, int]]:
        """Each row, with its address and its length in bytes."""
        nest, base = self.nests[bool(self.swapped.value(settings))], self.start.value(settings)
        strides = [(axis, stride.value(settings)) for axis, stride in self._strides(nest).items()]
        for row in self._iterate(nest, settings):
            address = base + sum(row.starts.get(axis, 0) * stride for axis, stride in strides)
            yield row, address, row.extent(nest.loops[-1].axis) * self.tensor.element_bytes

    def _iterate(self, nest: Nest, settings: Settings) -> Iterator[Iteration]:
        depth = len(nest.loops) - 1
        if self.cut is None:
            return nest.iterate(depth, settings)
        *loops, along = nest.loops
        loops[self.outer] = along.axis.by(along.axis.size.high * along.step)
        whole = Nest((*loops, along)).iterate(depth, settings)
        if not self.cut.value(settings):
            return whole

        def first(row: Iteration) -> bool:
            return not any(row.indices[: self.outer])

        return chain(takewhile(first, nest.iterate(depth, settings)), dropwhile(first, whole))

    def counts(self, value: Derived) -> list[TripCount]:
        """The trip count of every loop."""
        return [
            TripCount(self._limits(value, level, lambda last, step: last // step))
            for level in range(len(self.nests[0].loops))
        ]

    def rows(self, value: Derived) -> Rows:
        *levels, along = range(len(self.nests[0].loops))
        strides = [
            self._either(
                [self._strides(nest).get(nest.loops[n].axis, 0) * nest.loops[n].step for nest in self.nests]
            )
            for n in levels
        ]
        *ragged, (whole, _) = self._limits(
            value, along, lambda last, _: (last + 1) * self.tensor.element_bytes
        )

        def length(flags: Flags) -> Value:
            chosen = whole
            for size, applies in reversed(ragged):
                chosen = Mux(applies(flags), size, chosen)
            return chosen

        return Rows(value(self.start), list(map(value, strides)), length, self._whole_rows(value))

    def _whole_rows(self, value: Derived) -> WholeRows | None:
        if self.cut is None:
            return None
        along = self.nests[0].loops[-1]
        (count,) = Nest((along,)).counts([0], value)
        return WholeRows(value(self.cut), count, value(along.axis.size * self.tensor.element_bytes))

    def _strides(self, nest: Nest) -> dict[Axis, Expr]:
        """Bytes between steps of each axis, for the layout that `nest` walks."""
        along = nest.loops[-1].axis
        strides = dict(
            zip([*(axis for axis in self.axes if axis is not along), along], self._steps, strict=True)
        )
        for halo in self.axes:
            for base, factor in halo.factors.items():
                if base is not halo:
                    strides[base] = strides.get(base, 0) + strides[halo] * factor
        return strides

    def _either(self, values: Sequence[Expr | int]) -> Expr:
        return choose(self.swapped, values[-1], values[0])

    def _limits(
        self, value: Derived, level: int, scale: Callable[[Expr, int], Expr]
    ) -> Sequence[tuple[Value, Callable[[Flags], Value]]]:
        """`scale` of each of `Nest.lasts` and the loop's step, with when it applies, in the nest that is in use."""

        def applies(edges: Sequence[Sequence[Axis]], flags: Flags) -> Value:
            tests = [nest.at_edge(axes, flags) for nest, axes in zip(self.nests, edges, strict=True)]
            return Mux(value(self.swapped), tests[1], tests[0]) if tests[1:] else tests[0]

        limits, options = [], [nest.lasts(level) for nest in self.nests]
        for number in range(max(map(len, options))):
            lasts, edges = zip(*(each[min(number, len(each) - 1)] for each in options), strict=True)
            scaled = [
                scale(last, nest.loops[level].step) for last, nest in zip(lasts, self.nests, strict=True)
            ]
            limits.append((value(self._either(scaled)), partial(applies, edges)))
        return limits
