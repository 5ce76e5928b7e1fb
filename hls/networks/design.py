"""A network as a design: the engine, and the image that makes it run this network."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.documents import Json
from tilewright.formats.networks.layers import Activation, Network
from tilewright.hdl.memory_port import LINE_BYTES
from tilewright.hls.builder import tensor_jobs
from tilewright.hls.builder.design import GraphDesign
from tilewright.hls.graph import JobTiming
from tilewright.hls.graph.graph import Graph
from tilewright.hls.interface.design import Arrays, Job, Outcome
from tilewright.hls.networks import reference
from tilewright.hls.networks.engine import CommandKind, Rates
from tilewright.hls.networks.hardware.graph import EngineNodes, engine_nodes
from tilewright.hls.networks.hardware.kernels import Kernels
from tilewright.hls.networks.hardware.part import Blueprint
from tilewright.hls.networks.inputs import input_bytes
from tilewright.hls.networks.model import run_image
from tilewright.hls.networks.planner import Schedule
from tilewright.hls.networks.program import NetworkProgram
from tilewright.hls.networks.timing import ScheduleTiming
from tilewright.hls.values.expr import Register, Settings, choose
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.tensor import Tensor, tensor
from tilewright.hls.values.types import Signed, Unsigned, Words
from tilewright.hls.values.words import as_words, check_names

MOST_BATCH = (1 << 16) - 1
_JOB_CYCLES, _ROUND_CYCLES = 7, 2
"""Those of a job that lie outside its schedules, and those between two schedules."""


def engine_design(
    name: str, network: Network, program: NetworkProgram, rates: Rates, platform: Platform
) -> "NetworkDesign":
    batch = Register("batch", 0, MOST_BATCH, doc="Inferences in a job. 0 is one, with no axis for it")

    def end(name: str, of: Activation) -> Tensor:
        doc = f"Each byte stands for {of.scale:.9g} x (byte {'+' if of.zero < 0 else '-'} {abs(of.zero)})"
        type = Signed(8) if of.signed else Unsigned(8)
        plain = tensor(name, type, (choose(batch, batch, 1), *_shape(of)), platform, dense=True, doc=doc)
        most = (1 << min(platform.address_bits, 32)) - 1
        stride = Register(f"{name}_stride", 0, most, doc=f"Bytes from one inference's {name} to the next's")
        return replace(
            plain, strides=(stride, *plain.strides[1:]), bare=batch == 0, steps=(of.scale, of.zero)
        )

    x, y, content = end("x", network.x), end("y", network.y), np.frombuffer(program.image, np.uint8)
    image = tensor(
        "image", Unsigned(8), [len(content)], platform, default=0, doc="The weights and the layer list"
    )
    size, doc = max(program.scratch_bytes, LINE_BYTES), "Room for activations that do not fit on chip"
    scratch = replace(tensor("scratch", Unsigned(8), [size], platform, default=0, doc=doc), scratch=True)
    blueprint = Blueprint(program.engine, rates, Kernels.of(program.engine, rates, platform))
    nodes = engine_nodes(blueprint, batch, replace(image, contents=content), scratch, [x], [y])
    registers = [batch, *(each.address for each in (x, y, image, scratch))]
    graph = Graph(nodes.ends, platform, registers=registers, bus=8 * rates.bus_bytes)
    return NetworkDesign(
        name=name, graph=graph, network=network, program=program, blueprint=blueprint, nodes=nodes
    )


@dataclass(kw_only=True, eq=False)
class NetworkDesign(GraphDesign):
    """Nothing in its graph, its registers included, depends on the network. What the nodes do is in the image, so
    its model and its prediction run that."""

    network: Network
    program: NetworkProgram
    blueprint: Blueprint
    nodes: EngineNodes

    def __post_init__(self) -> None:
        super().__post_init__()
        self.macs, self.reference = self.program.engine.macs, self._reference

    def job(self, inputs: Mapping[str, Words], settings: Settings, *, seed: int = 0) -> Job:
        check_names("input", inputs, ["x"])
        (x, image, *_), arrays, warnings = self.tensors, dict(inputs), tuple[str, ...]()
        if "x" in arrays:
            arrays["x"], warnings = input_bytes(arrays["x"], self.network)
            shape, given = _shape(self.network.x), arrays["x"].shape
            if given != shape and (given[1:] != shape or not 0 < given[0] <= MOST_BATCH):
                raise InputError(
                    f"Input x must have shape {shape}, or for up to {MOST_BATCH:,} inferences one more axis in front. "
                    f"It has {given}."
                )
            batch = 0 if given == shape else given[0]
            if max(settings.get("batch", batch), 1) != max(batch, 1):
                raise InputError(f"Input x holds {max(batch, 1)} inferences, so leave batch out.")
            settings = {**settings, "batch": batch}
        planned = tensor_jobs.plan(self, {}, {}, settings, seed)
        words = {name: as_words("Input x", array, x.type) for name, array in arrays.items()}
        assert image.contents is not None
        return Job(planned.inputs | words | {"image": image.contents}, planned.settings, warnings)

    def _each(self, job: Job) -> Words:
        return job.inputs["x"].reshape(max(job.settings["batch"], 1), -1)

    def _outputs(self, job: Job, results: list[Words]) -> Arrays:
        y = self.tensors[-1]
        return {"y": np.stack(results).view(y.type.dtype).reshape(y.logical_shape(job.settings))}

    def _reference(self, job: Job) -> Arrays:
        return self._outputs(job, [reference.infer(self.network, x)[self.network.y] for x in self._each(job)])

    def model(self, job: Job) -> Outcome:
        x, scratch = self._each(job).view(np.int8), np.zeros(self.program.scratch_bytes, np.int8)
        y = np.zeros((len(x), self.network.y.size), np.int8)
        run_image(self.program.engine, job.inputs["image"].view(np.int8), scratch, [x, y])
        return Outcome(self._outputs(job, list(y)))

    def _play(
        self, timing: JobTiming, schedule: Schedule, left: int, *, first: bool
    ) -> tuple[int, list[int]]:
        """The cycles of a schedule, and when each of its records ends."""
        x, image, scratch, y = (each.address.value(timing.job.settings) for each in self.tensors)
        played = ScheduleTiming(
            schedule, self.blueprint, self.nodes, timing.new_ports(), [image, scratch, x, y]
        )
        return played.run(timing.start, left, first=first) - timing.start + _ROUND_CYCLES, played.ends

    def predict(self, job: Job, *, mem_latency: int = 20, in_turn: bool = False) -> int:
        timing = JobTiming(self.graph, job, mem_latency, half_duplex=in_turn, serial=False)
        known, total = dict[tuple[int, int, bool], int](), timing.start + _JOB_CYCLES
        for number, (schedule, left) in enumerate(self.program.rounds(len(self._each(job)))):
            key = schedule.members, min(left, schedule.members), not number
            if key not in known:
                known[key] = self._play(timing, schedule, left, first=not number)[0]
            total += known[key]
        return total

    def work(self, job: Job) -> int | None:
        return self.network.macs * len(self._each(job))

    def layers(self) -> list[Json]:
        program, count = self.program, len(self.network.layers)
        settings = {each.address.name: 0 for each in self.tensors}
        timing = JobTiming(self.graph, Job({}, settings), 20, half_duplex=False, serial=False)
        whole, ends = self._play(timing, program.single, 1, first=True)
        cycles, read, written = [0] * count, [0] * count, [0] * count
        for task, before, end in zip(program.single.tasks, [0, *ends], [*ends[:-1], whole], strict=False):
            cycles[task.layer] += end - before
        for command in program.single.commands:
            if command.kind <= CommandKind.STORE:
                (written if command.kind == CommandKind.STORE else read)[command.layer] += (
                    command.length * command.repeats
                )
        return [
            {
                "layer": number,
                "kind": layer.kind,
                "input": list(_shape(layer.x)),
                "output": list(_shape(layer.output)),
                "macs": layer.macs,
                "cycles": cycles[number],
                "utilization": layer.macs / (program.engine.macs * cycles[number]) if cycles[number] else 0.0,
                "bytes_read": read[number],
                "bytes_written": written[number],
            }
            for number, layer in enumerate(self.network.layers)
        ]


def _shape(of: Activation) -> tuple[int, ...]:
    """Without the batch axis."""
    return (of.shape[1:] if len(of.shape) > 1 and of.shape[0] == 1 else of.shape) or (1,)
