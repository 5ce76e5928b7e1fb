"""Designs from nodes that the user connected."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from tilewright.errors import CompileError
from tilewright.hls.builder.design import GraphDesign
from tilewright.hls.builder.stream_jobs import Stimulus, by_signal
from tilewright.hls.frontends.dma import with_dma
from tilewright.hls.graph import Node, Stream
from tilewright.hls.graph.graph import Graph
from tilewright.hls.interface.design import Arrays, Design, Job
from tilewright.hls.interface.insight import Picture, Plot
from tilewright.hls.nodes.sink import Sink
from tilewright.hls.nodes.status import Status
from tilewright.hls.values.expr import Check, Expr, Register, as_expr
from tilewright.hls.values.platform import Platform


def stream_design(
    name: str,
    outputs: Stream | Sink | Sequence[Sink | Status] | Mapping[str, Stream | Status],
    platform: Platform,
    *,
    inputs: Sequence[Stream] = (),
    reference: Callable[[Job], Arrays] | None = None,
    stimulus: Mapping[str, Stimulus] | None = None,
    warn: Callable[[Job], Iterable[str]] | None = None,
    plots: Callable[[Job, Arrays], Iterable[Plot | Picture]] | None = None,
    implied: Callable[[Arrays], Mapping[str, int]] | None = None,
    registers: Sequence[Register] = (),
    macs: int | None = None,
    work: Callable[[Job], int] | None = None,
    multipliers: str = "auto",
    ii: int = 1,
    software: str | None = None,
    memory: Sequence[str] = (),
    bus: int = 64,
) -> Design:
    """The design that gives `outputs`; a lone stream becomes the port `y`.

    `inputs` and `registers` come first among the ports and in the register map, and stay even if unused.
    `reference` is given one signal or frame at a time. `stimulus` replaces the full-range default data of the
    inputs that it names. `warn` gives the warnings that a job deserves, and `plots` the report's figures.
    `implied` gives the registers that follow from the shapes of all the inputs, unless the user sets them.
    `software` is that of `Design`. The ports named in `memory` become tensors, on a bus of `bus` bits.
    """
    if isinstance(outputs, Stream | Sink):
        outputs = {"y": outputs} if isinstance(outputs, Stream) else [outputs]
    if isinstance(outputs, Mapping):
        outputs = [
            end.named(key) if isinstance(end, Status) else Sink(key, end) for key, end in outputs.items()
        ]
    if not any(isinstance(end, Sink) for end in outputs):
        raise CompileError(
            f"Design {name} needs an output stream beside its status registers. Return its input, as y."
        )
    ends = [*(stream.node for stream in inputs), *outputs]
    graph = Graph(ends, platform, registers=registers, multipliers=multipliers, ii=ii)
    if len({source.framing.video for source in graph.sources}) > 1:
        raise CompileError("The inputs must be all video, or none. Pass a slow value in as a register.")
    design = GraphDesign(
        name=name,
        graph=graph,
        reference=reference and partial(by_signal, graph, reference),
        stimulus=stimulus or {},
        implied=implied,
        warn=warn,
        plots=plots,
        macs=macs,
        job_macs=work,
        software=software,
    )
    return with_dma(design, bus, memory) if memory else design


def memory_design(
    name: str,
    store: Node | Sequence[Node],
    platform: Platform,
    *,
    bus: int,
    example: Mapping[str, Expr | int],
    checks: Sequence[Check] = (),
    registers: Sequence[Register] = (),
    reference: Callable[[Job], Arrays] | None = None,
    macs: int | None = None,
    work: Expr | int | None = None,
    multipliers: str = "auto",
    serial: bool = False,
    software: str | None = None,
    warn: Callable[[Job], Iterable[str]] | None = None,
) -> GraphDesign:
    """The design that runs `store`, or several stores, and all that feeds them, once for each start.

    `example` gives the sizes of the job to run when the user gives none, and other defaults that
    follow from the sizes. A job that breaks one of `checks` is refused. `registers` come first in the register
    map, in that order. `macs` counts the multiply-accumulate units, and `work` a job's multiply-accumulates.
    With `serial`, nothing is loaded while results wait to be stored. `software` is that of `Design`.
    `warn` gives the warnings that a job deserves.
    """
    stores = [store] if isinstance(store, Node) else store
    if not stores or not all(isinstance(each, Node) and each.transfer for each in stores):
        raise CompileError(f"Design {name} must end in what `store` gives, or in a list of those.")
    return GraphDesign(
        name=name,
        graph=Graph(stores, platform, registers=registers, multipliers=multipliers, bus=bus),
        reference=reference,
        example=example,
        checks=checks,
        warn=warn,
        macs=macs,
        job_macs=None if work is None else lambda job: as_expr(work).value(job.settings),
        serial=serial,
        software=software,
    )
