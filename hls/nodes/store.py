"""`store`: the rows of a tensor, to memory."""

from collections.abc import Sequence

from amaranth.hdl import Module

from tilewright.errors import CompileError
from tilewright.hls.graph import (
    Axis,
    Framing,
    JobTiming,
    Node,
    Places,
    Ports,
    Run,
    Site,
    Stream,
    Transfer,
    nest_of,
)
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Words


class StoreNode(Node):
    """A token a clock, as the memory allows. It asks for a row only when the buffer before it has all of it."""

    role = "store"
    transfer: Transfer

    def __init__(self, tensor: Tensor, axes: Sequence[Axis], source: Stream) -> None:
        super().__init__(f"store_{tensor.name}", [source])
        if isinstance(source.order, Framing):
            raise CompileError(
                f"`store` takes a loop nest. To write packets or video to memory, return them as the port "
                f'{tensor.name}, and give the design memory=["{tensor.name}"].'
            )
        nest = nest_of(source.order, "store")
        self.transfer = Transfer(tensor, tuple(axes), [nest], offsets=[0] * len(axes))
        if tensor.transposed is not None or source.type.scalar != tensor.type:
            raise CompileError(
                f"Tensor {tensor.name} takes {tensor.type} in row-major order, not {source.type.scalar}. "
                "Cast the values in a kernel."
            )
        if set(nest.axes) != set(axes) or nest.loops[-1] != axes[-1].by(source.type.words):
            raise CompileError(
                f"Tensor {tensor.name} is stored along {axes[-1]}, so it needs loops over {list(axes)} alone that "
                f"end in {axes[-1].by(source.type.words)}, not {nest}. Reorder them with a buffer."
            )

    def check(self) -> None:
        self.transfer.check_tokens(self.name, self.inputs[0].type, self.graph.bus)
        if (
            not (feeder := self.inputs[0].node).plan
            or not feeder.data_axes
            or len(self.graph.leaving(feeder)) > 1
        ):
            raise CompileError(f"{self.name} needs whole rows at hand. Put a `buffer` after {feeder.name}.")

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        tensor = self.transfer.tensor
        run.outputs[tensor.name] = tensor.as_logical(
            run.contents(self.inputs[0], self.transfer.axes), run.settings
        )
        return []

    def play(self, timing: JobTiming) -> None:
        timing.write(self.transfer, self.inputs[0].node, self.inputs[0].type.bits // 8)
        timing.fill(self.inputs[0].node)

    def build(self, m: Module, site: Site) -> Ports:
        return [site.store(m, self.transfer, self.inputs[0].node, self.inputs[0].type.bits).i], []


def store(tensor: Tensor, axes: Sequence[Axis], source: Stream) -> StoreNode:
    """Write the output of a `buffer` to `tensor[axes]`, row by row."""
    return StoreNode(tensor, axes, source)
