"""A kernel as a graph."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from tilewright.hls.interface.design import Clip
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Graph, Numbers, ordered
from tilewright.hls.kernel import model as evaluation
from tilewright.hls.kernel.calls import KernelCall
from tilewright.hls.values.types import Type, Words
from tilewright.hls.values.verilog_module import VerilogModule


@dataclass(frozen=True, eq=False)
class Traced:
    """A kernel as a graph, for particular argument types."""

    name: str
    inputs: dict[str, Type]
    statics: dict[str, Type]
    outputs: dict[str, Type]
    graph: Graph = field(repr=False)
    """A node for each word of each output, in order; then the `Update` and `Hold` nodes."""
    flags: tuple[str, ...] = ()
    """The last outputs, which say whether a firing gives a token and whether it keeps its inputs."""
    most: int = 1
    """Firings for one input, at most."""
    model: Callable[[Sequence[Numbers]], Numbers] | None = field(default=None, repr=False)
    """For a shared kernel of one output word, a quicker way to it than the graph."""
    lag: int = 0
    """Firings from a token to its results, which depend only on the token's own `block` tokens."""
    block: int = 1
    shallow: bool = False
    """Whether its constant products take few levels of adders, rather than few adders."""
    module: VerilogModule | None = None
    """If it is the body of a call of the user's Verilog: that module. Its graph then only holds the outputs' places."""

    @functools.cached_property
    def stateful(self) -> bool:
        """Whether an output depends on earlier tokens."""
        return any(node.op.history for node in ordered(self.graph))

    @functools.cached_property
    def modules(self) -> list[VerilogModule]:
        """The Verilog modules that it calls. No shared kernel calls any."""
        bodies = (node.op.body for node in ordered(self.graph) if isinstance(node.op, KernelCall))
        return [body.module for body in bodies if body.module]

    @property
    def identity(self) -> Hashable:
        """Equal for two that compute the same thing in the same way, on the same ports."""
        places = {node: place for place, node in enumerate(ordered(self.graph))}
        nodes = tuple((n.op, n.low, n.high, n.line, *(places[arg] for arg in n.args)) for n in places)
        roots = tuple(map(places.get, self.graph))
        return tuple(self.inputs.items()), tuple(self.outputs.items()), nodes, roots

    @functools.cached_property
    def words(self) -> list[ops.Input]:
        """Each word of each input, in order."""
        return [ops.Input(name, word) for name, type in self.inputs.items() for word in range(type.words)]

    def evaluate(
        self, inputs: Mapping[str, Words], statics: Mapping[str, Words | int], *, channels: int = 1
    ) -> tuple[dict[str, Words], tuple[Clip, ...]]:
        """The bit-exact outputs for inputs of shape (tokens, *type.shape), and the casts that clipped."""
        return evaluation.evaluate(self, inputs, statics, channels)
