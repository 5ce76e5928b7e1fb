"""The one builder. A graph with a memory port runs job by job, and one without runs from reset."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from amaranth.lib import wiring

from tilewright.errors import CompileError
from tilewright.formats.documents import Json
from tilewright.hdl.fifo import edge_latency
from tilewright.hls.builder import stream_jobs, tensor_jobs
from tilewright.hls.builder.core import PROCESSES, GraphCore
from tilewright.hls.graph import outline
from tilewright.hls.graph.derived import settling_time
from tilewright.hls.graph.flow_control import balancing_delays, fixed_latency
from tilewright.hls.graph.graph import Graph
from tilewright.hls.graph.model import run_model
from tilewright.hls.graph.pacing import cycles, measured_steps
from tilewright.hls.graph.routes import routed
from tilewright.hls.graph.sizing import size_fifos
from tilewright.hls.graph.skips import size_skips
from tilewright.hls.graph.timing import JobTiming
from tilewright.hls.graph.transfer import LOAD_STALL, STORE_STALL
from tilewright.hls.graph.wiring import ACTIVITY, RAGGED_PACKETS, framing_faults, lanes
from tilewright.hls.interface.design import Arrays, Design, Job, Outcome, Signals, merge_clips
from tilewright.hls.interface.insight import Activity, Origin, Rate
from tilewright.hls.values.expr import Expr, Settings
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Words
from tilewright.hls.values.words import as_words

_HEAD_START = 5
"""Cycles for which sizes are worked out from the registers before the bench's first beat has to wait for them."""


@dataclass(kw_only=True, eq=False)
class GraphDesign(Design):
    """Its ports, registers and probes are what the nodes of `graph` need."""

    graph: Graph
    platform: Platform = field(init=False)
    inputs: tuple[Tensor | StreamPort, ...] = ()
    outputs: tuple[Tensor | StreamPort, ...] = ()
    example: Mapping[str, Expr | int] = field(default_factory=dict)
    """The registers of the default job."""
    stimulus: Mapping[str, stream_jobs.Stimulus] = field(default_factory=dict)
    implied: Callable[[Arrays], Mapping[str, int]] | None = None
    warn: Callable[[Job], Iterable[str]] | None = None
    job_macs: Callable[[Job], int | None] | None = None
    serial: bool = False

    def __post_init__(self) -> None:
        graph = self.graph
        self.platform, self.registers = graph.platform, graph.registers
        ends = {end: bool(node.inputs) for node in graph.nodes if (end := node.end)}
        self.inputs = tuple(end for end, is_output in ends.items() if not is_output)
        self.outputs = tuple(node.end for node in graph.nodes if node.end and node.inputs)
        for use in (node.memory for node in graph.nodes if node.memory):
            self.inputs, self.outputs, self.follows_memory = use.inputs, use.outputs, True
        self.readings = (*self.readings, *graph.readings)
        apart = [end for end in self.outputs if end.name not in self.in_place]
        names = [getattr(end, "label", end.name) for end in (*self.inputs, *apart, *self.readings)]
        if len(set(names)) < len(names):
            raise CompileError(
                f"Each port and tensor needs a name of its own, and these are {', '.join(names)}. "
                "Rename an argument, or return a dict that names the results."
            )
        aligned = graph.sources if graph.needs_whole_frames or graph.memory_ports else []
        faults = [framing_faults(source.port) for source in aligned if source.port]
        if graph.memory_ports:
            self.read, self.write = graph.memory_ports
            self.probes, self.depths = (*self.probes, LOAD_STALL, STORE_STALL, *faults), size_skips(graph)
        else:
            counted = (graph.registers or self.readings) and any(node.finds_ragged for node in graph.nodes)
            self.probes = (*faults, *[RAGGED_PACKETS] * bool(counted and graph.has_last))
            self.depths = {} if graph.is_unstalled else size_fifos(graph)
            self.signals = Signals(
                input_ready=not graph.is_unstalled,
                output_ready=graph.platform.ready,
                last=graph.has_last,
                together=graph.is_unstalled and len(graph.sources) > 1,
                gated=graph.is_gated,
                latency=fixed_latency(graph),
            )
            held = sum(node.latency + 2 for node in graph.nodes) + sum(self.depths.values())
            slowest = max(node.interval * node.firings for node in graph.nodes)
            self.settling = held * slowest if self.readings else 0

    def core(self) -> wiring.Component:
        return GraphCore(self, self.graph, self.depths, serial=self.serial)

    def job(self, inputs: Mapping[str, Words], settings: Settings, *, seed: int = 0) -> Job:
        if self.tensors:
            return tensor_jobs.plan(self, self.example, inputs, settings, seed)
        if self.implied and inputs.keys() == {port.name for port in self.inputs}:
            # Real values have no axis for the parts of a complex number.
            words = {p.name: as_words(f"Input {p.name}", inputs[p.name], p.type) for p in self.inputs}
            settings = {**self.implied(words), **settings}
        return stream_jobs.plan(self.graph, self.stimulus, inputs, settings, seed)

    def model(self, job: Job) -> Outcome:
        graph, warnings = self.graph, tuple(self.warn(job) if self.warn else ())
        if self.tensors:
            outcome = run_model(graph, job)
            return replace(outcome, warnings=outcome.warnings + warnings)
        graph = routed(graph, job.settings)
        # Video goes a frame at a time, to keep the memory small, unless history or a status register spans frames.
        apart = (
            self.streams[0].video
            and not self.readings
            and not any(node.keeps_history for node in graph.nodes)
        )
        parts = [run_model(graph, part) for part in (stream_jobs.apart(graph, job) if apart else [job])]
        outputs = stream_jobs.joined(graph, job, [part.outputs for part in parts])
        return Outcome(
            outputs | stream_jobs.idle_ports(self.graph.sinks, graph),
            merge_clips(clip for part in parts for clip in part.clips),
            parts[0].warnings + warnings,
            next((part.fault for part in parts if part.fault), None),
            readings={reading.name: reading.initial for reading in self.readings} | dict(parts[0].readings),
        )

    def predict(self, job: Job, *, mem_latency: int = 20, in_turn: bool = False) -> int:
        graph = self.graph
        if self.tensors:
            return JobTiming(graph, job, mem_latency, half_duplex=in_turn, serial=self.serial).cycles()
        held = (node for node in graph.nodes if not graph.follows(node))
        derived = max((settling_time(expr) for node in held for expr in node.expressions()), default=0)
        graph = routed(graph, job.settings)
        delays = {
            edge: edge_latency(self.depths[own])
            for edge, own in graph.whole_edges.items()
            if own in self.depths
        }
        delays |= balancing_delays(graph) if graph.is_unstalled else {}
        wait, traffic = max(derived - _HEAD_START, 0), stream_jobs.traffic(graph, job)
        if any(node.is_measured for node in graph.nodes):
            return wait + cycles(graph, measured_steps(graph, job, traffic).__getitem__, delays)
        # Where kernels hold their inputs this is a bound: each input is taken to stay for as long as it may.
        slowdown = math.prod(node.firings for node in graph.nodes)
        return wait + slowdown * cycles(graph, lambda node: node.steps(traffic[node], job.settings), delays)

    def work(self, job: Job) -> int | None:
        return self.job_macs(job) if self.job_macs else None

    def report(self) -> Json:
        return outline.report(self.graph, self.depths)

    def diagram(self) -> Json:
        return outline.diagram(self.graph, self.depths)

    def locate(self, path: Sequence[str]) -> Origin | None:
        return outline.locate(self.graph, path[1:])

    def activity(self) -> Activity | None:
        return Activity((PROCESSES, ACTIVITY), lanes(self.graph))

    def rate(self) -> Rate | None:
        """Of streams, the items on the first input that a longer job adds, over the cycles that it adds."""
        if not self.streams:
            return super().rate()
        job = self.job({}, {})
        port = next(port for port in self.streams if job.inputs[port.name].size)
        longer = [
            self.job({name: np.concatenate([a] * n) for name, a in job.inputs.items()}, {}) for n in (2, 4)
        ]
        beats = [len(port.beats(job.inputs[port.name]).count) for job in longer]
        share = min(1, (beats[1] - beats[0]) / max(self.predict(longer[1]) - self.predict(longer[0]), 1))
        return Rate(port.lanes * share, "Mpixel/s" if port.video else "Msps")
