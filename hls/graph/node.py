"""The node protocol. A node answers every question about itself, so no pass needs to know its class."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Self

from amaranth.hdl import Cat, Const, Module, Value
from amaranth.lib import stream

from tilewright.formats.documents import Json
from tilewright.hdl.streams import fired, new_stream
from tilewright.hls.graph.framing import Counts, Framing, Steps, framing_of
from tilewright.hls.graph.stream import Order, Stream
from tilewright.hls.interface.design import Reading
from tilewright.hls.interface.insight import Origin
from tilewright.hls.values.expr import Expr, Settings, as_expr
from tilewright.hls.values.source import here
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Type, Words

if TYPE_CHECKING:
    from tilewright.hls.graph.graph import Graph
    from tilewright.hls.graph.loops import Axis
    from tilewright.hls.graph.model import Places, Run
    from tilewright.hls.graph.slots import Pace, SlotPlan
    from tilewright.hls.graph.timing import JobTiming
    from tilewright.hls.graph.transfer import Transfer
    from tilewright.hls.graph.wiring import Site

Ports = tuple[Sequence[stream.Interface], Sequence[stream.Interface]]
"""A built node's stream ports: one for each input, and one for each output."""


class MemoryUse(NamedTuple):
    """All of the design's tensors, in order, and of each kind of request that the node makes, the longest and the
    bytes of an element."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    requests: Sequence[tuple[int, int]]


class Node(ABC):
    """A process in the dataflow graph. By default it passes its input on unchanged, at one token a clock."""

    graph: Graph
    """Set in the copy that a graph makes, which may ask it for the platform and for the node's readers."""
    latency = 0
    """Cycles from the last input that a token needs to that token."""
    interval = 1
    """Cycles from one token to the next, at least."""
    role = "compute"
    """Its row on the timeline: `load`, `compute` or `store`. It is empty for a node that only holds tokens."""
    waits: tuple[str, ...] = ("waits for the bus",)
    """For a node with no inputs, the reasons for which it may have nothing to give."""

    def __init__(self, name: str, inputs: Sequence[Stream]) -> None:
        self.name, self.inputs, self.line = name, tuple(inputs), here(library=False)
        self.outputs: list[Stream] = []

    def output(self, type: Type, order: Order) -> Stream:
        """Adds an output, while the node is being made."""
        type.check_token()
        self.outputs.append(Stream(self, type, order, len(self.outputs)))
        return self.outputs[-1]

    def in_graph(self, graph: Graph, name: str, inputs: Sequence[Stream]) -> Self:
        """A copy for `graph`. The node that the user holds never changes."""
        node = copy.copy(self)
        node.graph, node.name, node.inputs = graph, name, tuple(inputs)
        node.outputs = [replace(output, node=node) for output in self.outputs]
        return node

    def check(self) -> None:  # noqa: B027 (most need not)
        """Raises `CompileError` if the node does not suit its graph."""

    # What it needs of the outside.

    port: StreamPort | None = None
    """The design's stream port, if this node is one."""
    transfer: Transfer | None = None
    """Its memory transfer. A node with an input writes it, and one without reads it."""

    memory: MemoryUse | None = None
    """For a node that gives `site` memory ports of its own."""

    reading: Reading | None = None
    """The status register that it writes."""

    @property
    def end(self) -> StreamPort | Tensor | None:
        """The design's input or output that it stands for."""
        return self.transfer.tensor if self.transfer else self.port

    def expressions(self) -> Iterable[Expr]:
        """The run-time values that it reads."""
        return self.transfer.expressions() if self.transfer else self.rate_expressions()

    # Its hardware.

    @abstractmethod
    def build(self, m: Module, site: Site) -> Ports:
        """Adds the hardware to `m`."""

    def new_ports(self) -> tuple[stream.Interface, stream.Interface]:
        """Fresh ports for the first input and the first output."""
        return new_stream(self.inputs[0].layout, "i"), new_stream(self.outputs[0].layout, "o")

    @property
    def ends_in_fifo(self) -> bool:
        """Whether its output's `ready` stops at a FIFO."""
        return False

    def activity(self, ports: Ports) -> list[Value]:
        """For a node with inputs: a condition that it is working, then one for each input that it waits for it."""
        return [Cat(map(fired, ports[0])).any(), *(~port.valid for port in ports[0])]

    def waiting_for(self, m: Module) -> list[Value]:
        """Once built, the condition for each of `waits`."""
        return [Const(1)]

    # Its model.

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        """Each output's tokens: those at `places` in a loop nest, or else all, with `Counts` as the leading axes."""
        return [run.tokens(self.inputs[0], places)]

    def contents(self, run: Run) -> Words | None:
        """In a loop nest, its whole output as one array over `data_axes`, if that is at hand."""
        return None

    # Its rates and timing on packets and video.

    firings = 1
    """The most tokens that it may give for one, if that depends on the data."""
    sets_own_rate = False
    keeps_history = False
    """Whether it remembers tokens from one packet or frame in the next."""
    by_packet = False
    """Whether its results change with where the packets end, even between whole firings."""
    shifts_length = False
    """Whether the length of its output is out of proportion to its input's."""
    multiple = 1
    """If it is the `origin` of its output, a number that divides the length of every packet that it gives."""
    finds_ragged = False
    """Whether it counts, in `RAGGED_PACKETS`, the packets that end where they should not."""
    least_tokens = 1
    """The length of the shortest packet that exercises all of its behaviour."""
    reach = (0, 0, 1)
    """The lines and pixels that it spans, and its stride down the frame. If it spans any, it needs whole frames."""
    fifo_depth = 0
    """The depth that the user gave to the FIFO on its input."""

    # What lets a graph do without handshake signals, and change its registers while tokens flow. The defaults are safe.

    needs_last = True
    """Whether it needs `last`, even if every packet is whole beats and firings."""
    keeps_up = False
    """Whether it takes a beat in every clock, as long as its outputs are always taken."""
    in_step = False
    """Whether it gives a beat for each that it takes, `latency` cycles later if it keeps up."""
    ratio: tuple[int, int] | None = None
    """Otherwise, if it always gives so many beats for so many: those taken, and those given."""
    capacity = 0
    """The most beats that it then holds, beyond its latency."""
    can_follow = False
    """Whether it can take its registers with each beat, from `Site.setting`."""

    def never_held(self) -> None:  # noqa: B027 (most need not)
        """Tells the copy in a graph that its outputs are always taken."""

    is_measured = False
    """Whether its cycles depend on the data, so that a prediction must run the model and ask `played`."""

    def played(self, run: Run, counts: Counts) -> Steps:
        """`steps`, for the data of `run`."""
        return self.steps(counts, run.settings)

    @property
    def framing(self) -> Framing:
        """The framing of its first input, or of its output if it is a source."""
        return framing_of((self.inputs or self.outputs)[0].order, self.name)

    choice: Expr | None = None
    """The run-time value that chooses among its inputs or its outputs."""

    def takes(self, port: int) -> Expr:
        """Whether it passes on the tokens of input `port`."""
        return as_expr(True)

    def gives(self, number: int) -> Expr:
        """Whether output `number` carries tokens."""
        return as_expr(True)

    def rate_expressions(self) -> Sequence[Expr]:
        """The run-time values that change its rate. `rate_settings.count_in` gives each one's value."""
        return ()

    def block(self, settings: Settings) -> int:
        """The input tokens of a whole firing."""
        return self.port.group_size if self.port else 1

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        """The output's token counts, from the input's. Raises `InputError` if they do not suit the node."""
        return counts

    def cycles(self, counts: Counts) -> int:
        """About how long it takes to read its input, found without listing its steps."""
        return self.framing.beats(counts)

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        return Steps(self.framing.beats(counts), self.latency, interval=self.interval)

    # Its timing in a loop nest.

    plan: SlotPlan | None = None
    """How it keeps its input in slots, if it does."""
    data_axes: tuple[Axis, ...] | None = None
    """The axes along which its output varies, if not all that its loops have."""
    drops_tokens = False

    def pace(self, pace: Pace) -> None:
        """Adds what it does to the tokens on their way from one buffer to the next."""
        pace.latency += self.latency
        if self.interval > 1:
            pace.limit(lambda step: self.interval * step.tokens(self.inputs[0].order), slack=self.interval)

    def pixels_held(self) -> int:
        """How many iterations of a slot's loops it holds a path back, besides its latency."""
        return self.plan.slots if self.plan else 0

    def play(self, timing: JobTiming) -> None:  # noqa: B027
        """Adds a process of its own to the prediction of a job."""

    # What reports show of it.

    @property
    def kind(self) -> str:
        return type(self).__name__.removesuffix("Node").lower()

    def report(self) -> dict[str, list[Json]]:
        """Its entries in `Design.report`."""
        return {}

    def locate(self, path: Sequence[str]) -> Origin | None:
        """The user's line behind the signal at `path` in its hardware."""
        return Origin(str(self.line), self.line.text, f"control of {self.name}")
