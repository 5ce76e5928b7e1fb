"""The kernels of a loop nest: the formula's graphs, copied for each unrolled lane."""

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from tilewright.hls.frontends.formula import Access, Total, substitute
from tilewright.hls.frontends.reduce import across_lanes
from tilewright.hls.graph import Axis, Stream
from tilewright.hls.graph.float_folding import IDENTITIES
from tilewright.hls.graph.lanes import Inside
from tilewright.hls.ir import ops
from tilewright.hls.kernel import Value, array, select
from tilewright.hls.kernel.trace import kernel_of
from tilewright.hls.values.symbolic import Traceable
from tilewright.hls.values.types import Type

Operands = dict[Hashable, Traceable]
"""For each leaf, what gives it. A tuple of accesses has one stream, with a row for each."""


class Unrolled:
    """A token has a dimension for each axis that its data has, in the order of `lanes`: `outputs`, then reduced."""

    def __init__(self, lanes: Mapping[Axis, int], outputs: Sequence[Axis]) -> None:
        self.lanes, self.outputs, self.reduced = (
            lanes,
            outputs,
            [axis for axis in lanes if axis not in outputs],
        )

    def _each(self, axes: Sequence[Axis]) -> list[dict[Axis, int]]:
        return [
            dict(zip(axes, lane, strict=True))
            for lane in itertools.product(*(range(self.lanes[a]) for a in axes))
        ]

    def _at(self, values: Operands, lane: Mapping[Axis, int]) -> Operands:
        """Each value at `lane`, along whichever of its axes that names."""
        picked = {}
        for key, value in values.items():
            own = (
                key.axes
                if isinstance(key, Access)
                else self.outputs
                if isinstance(key, Total)
                else {getattr(key, "axis", key)}
            )
            indices = tuple(lane[axis] for axis in self.lanes if axis in own and axis in lane)
            picked[key] = value[indices] if indices else value
        return picked

    def _over_outputs(
        self,
        name: str,
        operands: Operands,
        body: Callable[[Operands], Sequence[Value]],
        types: Sequence[Type] = (),
    ) -> list[Stream]:
        """A kernel with an output for each value that `body` gives."""
        shape = tuple(self.lanes[axis] for axis in self.outputs)

        def every_lane(*tokens: Traceable) -> Traceable:
            values: Operands = {}
            for key, token in zip(operands, tokens, strict=True):
                values |= dict(zip(key, token, strict=True)) if isinstance(key, tuple) else {key: token}
            results = zip(*(body(self._at(values, lane)) for lane in self._each(self.outputs)), strict=True)
            return {f"r{number}": array(each).reshape(shape) for number, each in enumerate(results)}

        returns = {f"r{number}": type[shape] for number, type in enumerate(types)}
        return list(kernel_of(name, _names(operands), every_lane, returns=returns)(*operands.values()))

    def terms(self, totals: Mapping[Total, Type | None], operands: Operands) -> list[Stream]:
        """For each output lane, its reduced lanes mapped and folded, as raw words that may wrap in a type."""
        masks = {
            total: [
                Inside(a, self.lanes[a])
                for a in self.reduced
                if self.lanes[a] > 1 and not total.vanishes_with(a)
            ]
            for total in totals
        }
        operands = operands | {mask: mask for own in masks.values() for mask in own}
        keys = [part for key in operands for part in (key if isinstance(key, tuple) else [key])]

        def element(*values: Traceable) -> tuple[Value, ...]:
            lanes = [
                self._at(dict(zip(keys, values, strict=True)), lane) for lane in self._each(self.reduced)
            ]
            mapped = zip(*(substitute([total.term for total in totals], here) for here in lanes), strict=True)
            folded = []
            for (total, into), terms in zip(totals.items(), mapped, strict=True):
                ends = {"sum": 0, "max": total.term.node.low, "min": total.term.node.high}
                identity = (IDENTITIES if total.term.format else ends)[total.op]
                words = [term if term.format else term.raw for term in terms]
                for mask in masks[total]:
                    words = select([here[mask] for here in lanes], words, identity)
                value = across_lanes(np.array(words, object), total.op)
                folded.append(Value(ops.wrap(value.node, into, None)) if into else value)
            return tuple(folded)

        # The output lanes share one module.
        shared = kernel_of("element", _names(keys), element, shared=True)
        return self._over_outputs("terms", operands, lambda values: shared(*values.values()))

    def finish(self, results: Sequence[Value], operands: Operands, types: Sequence[Type]) -> list[Stream]:
        """What follows the reductions, as words of `types`."""
        return self._over_outputs("finish", operands, lambda values: substitute(results, values), types)


def _names(keys: Sequence[Hashable] | Operands) -> list[str]:
    return [f"v{number}" for number in range(len(keys))]
