"""`load`: the blocks of a tensor, from memory."""

from collections.abc import Sequence

from amaranth.hdl import Module, Signal, Value

from tilewright.errors import CompileError
from tilewright.hdl.dma import ROWS_IN_FLIGHT
from tilewright.hdl.streams import fired
from tilewright.hls.graph import Axis, JobTiming, Loop, Nest, Node, Ports, Run, Site, Stream, Transfer
from tilewright.hls.values.expr import Expr, as_expr
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Words


class LoadNode(Node):
    """A token a clock, as the memory allows. It asks for a block only when the buffer after it has a free slot."""

    role = "load"
    waits = ("waits for memory", "waits for a free slot")
    transfer: Transfer

    def __init__(self, transfer: Transfer, lanes: int) -> None:
        super().__init__(f"load_{transfer.tensor.name}", ())
        self.transfer, self.data_axes = transfer, transfer.axes
        self.output(transfer.tensor.type[lanes], transfer.nests[0])

    @property
    def buffer(self) -> Node:
        return self.graph.leaving(self)[0].consumer

    def check(self) -> None:
        self.transfer.check_tokens(self.name, self.outputs[0].type, self.graph.bus)
        if not self.buffer.plan or len(self.graph.leaving(self)) > 1:
            raise CompileError(
                f"{self.name} needs room for what it asks for. Put a `buffer` before {self.buffer.name}."
            )

    def contents(self, run: Run) -> Words:
        transfer, tensor = self.transfer, self.transfer.tensor
        if transfer.unless.value(run.settings):
            run.warnings[
                f"With {transfer.unless} set, the hardware uses what an earlier job left on chip, not this job's data."
            ] = None
        spans = zip(transfer.offsets, (axis.size.value(run.settings) for axis in transfer.axes), strict=True)
        whole = tensor.as_loaded(run.job.inputs[tensor.name], run.settings)
        return whole[tuple(slice(offset, offset + size) for offset, size in spans)]

    def play(self, timing: JobTiming) -> None:
        timing.read(self.transfer, self.buffer, self.outputs[0].type.bits // 8)

    def build(self, m: Module, site: Site) -> Ports:
        self._loader = site.load(m, self.transfer, self.buffer, self.outputs[0].type.bits)
        return [], [self._loader.o]

    def waiting_for(self, m: Module) -> list[Value]:
        request, word = self._loader.port.request, self._loader.port.data
        awaited = Signal(range(ROWS_IN_FLIGHT + 2), name=f"{self.name}_awaited")
        m.d.sync += awaited.eq(awaited + fired(request) - (fired(word) & word.payload.last))
        running = Signal(name=f"{self.name}_running")
        m.d.sync += running.eq(1)
        return [request.valid | awaited.any(), running & ~self._loader.finished]


def load(
    tensor: Tensor,
    axes: Sequence[Axis],
    *,
    per: Sequence[Loop],
    lanes: int = 1,
    unless: Expr | int = 0,
    offsets: Sequence[int] = (),
    follow: Loop | None = None,
) -> Stream:
    """Read one block of `tensor[axes]` for each iteration of the loops `per`, row by row, into a `buffer`.

    A loop over another axis reads the same block again. A token holds `lanes` neighbours in memory: a power
    of two, at most a bus word. A job in which `unless` is 1 reads nothing, and uses
    what the job before left in the buffer. `offsets` move the axes within a tensor that is that much larger.

    `follow` is the loop along the rows in which the buffer will be read. If sums take turns at it, the first block
    comes in the order that they need: one run of every row, and then the next.
    """
    if per and as_expr(unless).high:
        raise CompileError(
            f"Only a whole tensor can stay on chip, so load_{tensor.name} needs per=[] to have `unless`."
        )
    layouts = [axes] if tensor.transposed is None else [axes, (*axes[:-2], axes[-1], axes[-2])]
    runs, cut = [], None
    if follow and follow.turns:
        if any(stored[-1] is not follow.axis for stored in layouts) or any(
            loop.axis is follow.axis for loop in per
        ):
            raise CompileError(
                f"load_{tensor.name} can follow {follow} only if its rows are all of that axis."
            )
        runs, cut = [follow.axis.by(follow.step * follow.turns.run)], follow.turns.wanted
    nests = [
        Nest((*per, *runs, *(axis.by(1) for axis in stored[:-1]), stored[-1].by(lanes))) for stored in layouts
    ]
    transfer = Transfer(
        tensor, tuple(axes), nests, len(per), offsets or [0] * len(axes), as_expr(unless), cut
    )
    return LoadNode(transfer, lanes).outputs[0]
