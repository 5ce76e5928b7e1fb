"""`feedback`: a loop through several kernels, with tokens on it from the start.

The kernels of the loop are compiled as one, whose state holds those tokens. So the loop has no handshake in it, and
the scheduler knows its latency to the cycle.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tilewright.errors import CompileError
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.frontends.calls import results_of
from tilewright.hls.graph import Stream
from tilewright.hls.graph.graph import Graph
from tilewright.hls.kernel import (
    Kernel,
    Token,
    compile_kernel,
    const,
    lookup,
    minimum,
    precision,
    select,
    state,
    update,
)
from tilewright.hls.kernel.trace import kernel_of
from tilewright.hls.nodes.kernel import KernelNode
from tilewright.hls.values.source import mistake
from tilewright.hls.values.symbolic import Function, SignalLike
from tilewright.hls.values.types import Type


class LoopNode(KernelNode):
    """A kernel that is refused if its feedback keeps it from the rate that was asked for."""

    def __init__(
        self, body: Function, arguments: Sequence[SignalLike], type: Type, initial: np.ndarray, ii: int | None
    ) -> None:
        self.body, self.type, self.tokens = body, type, len(initial)
        self.arguments = {f"input{number}": argument for number, argument in enumerate(arguments)}
        super().__init__(self._closed(initial), self.arguments)
        self.ii = ii

    def _closed(self, initial: np.ndarray) -> Kernel:
        def closed(*values: Token) -> tuple[SignalLike, ...]:
            kept = returned = state(self.type, initial[0], tokens=len(initial))
            if (initial != initial[0]).any():
                seen = state(Type.holding(0, len(initial)))
                update(seen, minimum(seen + 1, len(initial)))
                given = lookup(const(initial, self.type), minimum(seen, len(initial) - 1))
                returned = select(seen < len(initial), given, kept)
            result = self.body(*values, returned)
            if not isinstance(result, tuple) or len(result) < 2:
                raise mistake(
                    "The body of a feedback loop must return its output, and then what goes round.",
                    "End it as in `return y, error`.",
                )
            update(kept, result[-1])
            return result[:-1]

        name = getattr(self.body, "__name__", "")
        return kernel_of(name if name.isidentifier() else "loop", list(self.arguments), closed)

    def in_graph(self, graph: Graph, name: str, inputs: Sequence[Stream]) -> Self:
        node, asked = super().in_graph(graph, name, inputs), self.ii or graph.ii
        if precision.is_widened() or node.interval <= asked:
            return node

        def interval(tokens: int, **options: int) -> int:
            other = KernelNode(self._closed(np.zeros(tokens, int)), self.arguments)
            return compile_kernel(
                other.traced, graph.platform, multipliers=graph.multipliers, ragged=None, **options
            ).ii

        latency, distance = interval(1), node.pipeline.distance
        least = ceil_div(latency, asked * distance)
        shape = {"lanes": self.beats.lanes, "channels": self.beats.channels}
        tried = range(max(least, self.tokens + 1), max(least, self.tokens) + 4)
        enough = next((tokens for tokens in tried if interval(tokens, ii=asked, **shape) <= asked), None)
        lines = ", ".join(map(str, node.pipeline.placement.recurrence))
        raise CompileError(
            f"{self.line}: The loop through {name} has a latency of {latency} cycles at "
            f"{graph.platform.clock_mhz:g} MHz. "
            f"With {self.tokens} initial tokens it can take a token every {node.interval} cycles, and not "
            f"every {asked}. "
            f"It runs through {lines}.\n"
            f"Give {f'it {enough} initial tokens, or ' if enough else ''}ii={node.interval}, or a slower clock."
        )


def feedback(
    body: Function, *inputs: SignalLike, type: Type, initial: ArrayLike, ii: int | None = None
) -> Any:
    """Close a loop round `body`, which connects kernels, and give its output streams.

    `body` takes `inputs` (streams, registers or constants) and then the token that comes back, a `type`. It returns
    its outputs, and then the token to send round. `initial` lists the values that come back first, so each token
    returns `len(initial)` tokens later. The loop must take a token every `ii` cycles: by default, the design's.
    """
    values = np.asarray(initial)
    has_tokens = values.ndim and len(values)
    if not isinstance(type, Type) or values.shape[1:] not in ((), type.dims) or not has_tokens:
        raise mistake(
            "feedback() needs a type, and a list of one or more initial tokens.",
            "Write feedback(body, x, type=Signed(16), initial=[0] * 4).",
        )
    if not any(isinstance(each, Stream) for each in inputs):
        raise mistake(
            "feedback() needs a stream among its inputs.", "In a kernel, use state(type, tokens=4)."
        )
    shaped = values.reshape(len(values), *(values.shape[1:] or (1,) * len(type.dims)))
    return results_of(LoopNode(body, inputs, type, np.broadcast_to(shaped, (len(values), *type.dims)), ii))
