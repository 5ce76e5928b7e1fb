"""A graph as hardware: each node, the forks and FIFOs between them, and what they need of the outside."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from amaranth.hdl import Cat, Const, Module, ShapeLike, Signal, Value
from amaranth.lib import data, stream, wiring

from tilewright.hdl.aligner import Aligner
from tilewright.hdl.dma import Loader, Storer
from tilewright.hdl.fifo import EdgeFifo
from tilewright.hdl.streams import Fork, delayed, fired, link
from tilewright.hls.graph.derived import Derived
from tilewright.hls.graph.flow_control import balancing_delays
from tilewright.hls.graph.graph import Edge, Graph
from tilewright.hls.graph.node import Node, Ports
from tilewright.hls.graph.transfer import LOAD_STALL, STORE_STALL, Transfer
from tilewright.hls.interface.design import Probe
from tilewright.hls.interface.insight import ProcessStates
from tilewright.hls.targets import TARGETS
from tilewright.hls.values.expr import Expr
from tilewright.hls.values.stream_port import StreamPort, beat_layout
from tilewright.hls.values.typed_register import TypedRegister
from tilewright.hls.values.words import unique_name

ACTIVITY = "activity"
"""A signal with a bit for each state of each of `lanes`, which a bench can watch. Synthesis removes it."""
RAGGED_PACKETS = Probe(
    "ragged_packets", "Packets that ended within a group of tokens, or unlike another input's", events=True
)
SLOT_STATE = data.StructLayout({"emptied": 1, "starved": 1, "holding": 1, "blocked": 1})


class Site:
    """What a node may use while it is built, and where it leaves what it needs. The controller serves those needs."""

    def __init__(self, derived: Derived) -> None:
        self.value = derived
        """Gives the signal of a run-time expression."""
        self.readers: list[tuple[int, wiring.PureInterface]] = []
        """Each loader's port, with its priority. The lowest goes first."""
        self.writers: list[wiring.PureInterface] = []
        self.streams: dict[str, stream.Interface] = {}
        """By the name of a stream port, the end that it connects to."""
        self.probes: dict[Probe, list[Value]] = defaultdict(list)
        """A probe counts while any of its conditions holds."""
        self.readings: dict[str, Value] = {}
        """By name, what each status register holds."""
        self.restarts: dict[str, Signal] = defaultdict(lambda: Signal(name="restart"))
        """By name, a pulse when software writes to a status register."""
        self.finished: list[Value] = []
        """A job ends once all of these are high."""
        self.stopped: list[Value] = []
        """Or once any of these is."""
        self.refuses: list[Value] = []
        """Or, with the status that it was refused, once any of these is."""
        self.written, self.failed = Signal(name="written"), Signal(name="failed")
        """Those of `Design.signature`, for a ring or a node that reads back what it wrote."""
        self.asked = Signal(name="asked", init=1)
        """High while the socket has taken every write request that a node has handed over."""
        self.unwritten: dict[str, Value] = {}
        """By the name of a tensor, the flag that this job does not store it after all."""
        self.fault_line: Value = Const(0)
        """The source line at which the job went wrong, or 0."""
        self.busy: list[Value] = []
        """High while a node works with no token on any of its ports."""
        self.results_wait: list[Value] = []
        self.pause = Signal(name="pause")
        """In a serial design, holds loads back while any of `results_wait` is high."""
        self.gates: list[tuple[Value, Value]] = []
        """For each input that waits for `go` before a frame: whether it is between frames, and whether a beat waits."""
        self.unfinished: list[Value] = []
        """High while a node waits for the next packet to finish a group, which must then not wait for new settings."""
        self.go = Signal(name="go")
        self.slot_state: dict[Node, data.View] = defaultdict(lambda: Signal(SLOT_STATE, name="slots"))
        """A node that has slots drives its own, for the load before it or the store after it."""
        self.followers: dict[Node, list[tuple[TypedRegister, Signal]]] = defaultdict(list)
        """The registers of each node that follows them, and the signals on which it reads them."""
        self._feedback: dict[str, Any] = {}

    def setting(self, node: Node, name: str, register: TypedRegister) -> Value:
        """The words of `register` side by side, as they are for the beat that `node` takes in this cycle."""
        if not node.graph.follows(node):
            return self.value.bits(register)
        self.followers[node].append(
            (register, signal := Signal(register.type.bits, name=f"{node.name}_{name}"))
        )
        return signal

    def feedback(self, name: str, shape: ShapeLike) -> Any:
        """The signal of that name, which one node drives and any may read, also those that feed it."""
        return self._feedback.setdefault(name, Signal(shape, name=name))

    def load(self, m: Module, transfer: Transfer, buffer: Node, bits: int) -> Loader:
        """Adds the DMA reader that fills the slots of `buffer` with tokens of `bits`."""
        assert buffer.plan and buffer.graph.memory_ports
        rows, counts, state = transfer.rows(self.value), transfer.counts(self.value), self.slot_state[buffer]
        shape, slots = buffer.graph.memory_ports[0], buffer.plan.slots
        lead = buffer.plan.lead if buffer.plan.turns_lead is None else self.value(buffer.plan.turns_lead)
        # In one cycle, the counts' flags would pick a stride and an origin, and those would be added.
        platform = buffer.graph.platform
        target = TARGETS[platform.target]
        path = target.register + 3 * target.lut + target.adder(shape.address_bits)
        staged = not shape.lut_ram and len(counts) > 2 and path > 1000 / platform.clock_mhz
        m.submodules.dma = loader = Loader(
            shape, rows, counts, bits=bits, outer=transfer.outer, slots=slots, lead=lead, staged=staged
        )
        m.d.comb += [
            loader.skip.eq(self.value(transfer.unless)),
            loader.pause.eq(self.pause),
            loader.emptied.eq(state.emptied),
        ]
        self.readers.append((buffer.plan.bits, loader.port))
        self.probes[LOAD_STALL].append(state.starved & ~loader.finished)
        # Words that no result needs must still be taken from the bus, or they would block it or reach the next job.
        self.finished.append(loader.finished)
        return loader

    def store(self, m: Module, transfer: Transfer, buffer: Node, bits: int) -> Storer:
        """Adds the DMA writer that empties the slots of `buffer`, in tokens of `bits`."""
        assert buffer.graph.memory_ports
        m.submodules.dma = storer = Storer(buffer.graph.memory_ports[1], transfer.rows(self.value), bits=bits)
        self.writers.append(storer.port)
        self.probes[STORE_STALL].append(self.slot_state[buffer].blocked)
        self.results_wait.append(self.slot_state[buffer].holding)
        spared = self.unwritten.get(transfer.tensor.name)
        self.finished.append(storer.finished if spared is None else storer.finished | spared)
        return storer

    def aligner(self, port: StreamPort, height: Expr, width: Expr, *, locked: bool = False) -> Aligner:
        """For an input `port`, with its faults counted."""
        last_item = width * (1 if port.video else port.group_size) - 1
        block = Aligner(
            beat_layout(port.type, port.lanes, video=True),
            sized=self.value.settled,
            last_row=self.value(height - 1),
            last_column=self.value(last_item // port.lanes),
            last_lane=self.value(last_item % port.lanes),
            locked=locked,
        )
        self.probes[framing_faults(port)].append(block.fault)
        return block


def framing_faults(port: StreamPort) -> Probe:
    return Probe(
        f"{port.name}_framing_faults", f"Lines and frames of {port.name} of the wrong length", events=True
    )


def build_graph(m: Module, graph: Graph, site: Site, depths: Mapping[Edge, int]) -> dict[Node, Ports]:
    """Adds every node to the empty module `m`, with forks, and a FIFO on each edge that has a depth."""
    ports, taken = {}, {node.name for node in graph.nodes}
    for node in graph.nodes:
        m.submodules[node.name] = block = Module()
        ports[node] = node.build(block, site)
    delays = balancing_delays(graph) if graph.is_unstalled else {}
    for source, edges in graph.readers.items():
        branches = [ports[source.node][1][source.number]]
        if graph.is_unstalled:
            for edge in edges:
                late = delayed(m, branches[0], delays[edge], f"{edge.consumer.name}_input{edge.port}")
                link(m, late, ports[edge.consumer][0][edge.port])
            edges = []
        if not edges:
            m.d.comb += branches.pop().ready.eq(1)
        elif len(edges) > 1:
            fork = Fork(source.layout, len(edges))
            m.submodules[unique_name(f"{source.node.name}_fork{source.number}", taken)] = fork
            link(m, branches[0], fork.i)
            branches = fork.o
        for branch, edge in zip(branches, edges, strict=True):
            if depth := depths.get(edge):
                fifo = EdgeFifo(source.layout, depth)
                m.submodules[unique_name(f"{edge.consumer.name}_fifo{edge.port}", taken)] = fifo
                link(m, branch, fifo.i)
                branch = fifo.o
            link(m, branch, ports[edge.consumer][0][edge.port])
    bits = []
    for node in (node for node in graph.nodes if node.role):
        earlier: Value = Const(0)
        for condition in _conditions(m, node, ports[node]):
            bits.append(condition & ~earlier)
            earlier = earlier | condition
    m.d.comb += Signal(len(bits), name=ACTIVITY).eq(Cat(bits))
    return ports


def lanes(graph: Graph) -> tuple[ProcessStates, ...]:
    return tuple(
        ProcessStates(node.name, node.role, ("working", *_reasons(node))) for node in graph.nodes if node.role
    )


def _reasons(node: Node) -> list[str]:
    readers = {edge.consumer.name: None for edge in node.graph.leaving(node)}
    held = f"held up by {', '.join(readers) or 'the bus'}"
    if node.inputs or not node.outputs:
        return [*(f"waits for {source.node.name}" for source in node.inputs), held]
    return [held, *node.waits]


def _conditions(m: Module, node: Node, ports: Ports) -> list[Value]:
    """For working, and then for each of `_reasons`. The first that holds counts."""
    inputs, outputs = ports
    if inputs or not outputs:
        return [*node.activity(ports), Const(1)]
    return [fired(outputs[0]), outputs[0].valid, *node.waiting_for(m)]
