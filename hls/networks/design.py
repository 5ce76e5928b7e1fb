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
from tilewright.hls.networks.ends import doc_of, shape_of, steps_of, type_of
from tilewright.hls.networks.engine import CommandKind, Rates, When
from tilewright.hls.networks.hardware.graph import EngineNodes, engine_nodes
from tilewright.hls.networks.hardware.kernels import Kernels
from tilewright.hls.networks.hardware.part import Blueprint
from tilewright.hls.networks.inputs import input_bytes
from tilewright.hls.networks.model import run_image
from tilewright.hls.networks.planner import EngineSchedule
from tilewright.hls.networks.program import NetworkProgram
from tilewright.hls.networks.timing import ScheduleTiming
from tilewright.hls.values.expr import Register, Settings, as_expr, choose
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.tensor import Tensor, tensor
from tilewright.hls.values.types import Unsigned, Words
from tilewright.hls.values.words import as_words, check_names

MOST_BATCH = (1 << 16) - 1
_JOB_CYCLES, _ROUND_CYCLES = 7, 2
"""Those of a job that lie outside its schedules, and those between two schedules."""


def engine_design(
    name: str, network: Network, program: NetworkProgram, rates: Rates, platform: Platform
) -> "NetworkDesign":
    batch = Register("batch", 0, MOST_BATCH, doc="Inferences in a job. 0 is one, with no axis for it")

    resume = Register(
        "resume", 0, 1, doc="1 goes on from the state that the last job left in scratch; 0 starts afresh"
    )

    def end(name: str, of: Activation) -> Tensor:
        plain = tensor(
            name, type_of(of), (choose(batch, batch, 1), *shape_of(of)), platform, dense=True, doc=doc_of(of)
        )
        size, doc = of.dtype.itemsize, f"Bytes from one inference's {name} to the next's"
        stride = Register(
            f"{name}_stride", 0, (1 << min(platform.address_bits, 32)) - size, doc=doc, multiple=size
        )
        return replace(plain, strides=(stride, *plain.strides[1:]), bare=batch == 0, steps=steps_of(of))

    inputs, outputs = ([end(*pair) for pair in side.items()] for side in (network.inputs, network.outputs))
    content, engine = np.frombuffer(program.image, np.uint8), program.engine
    image = tensor(
        "image", Unsigned(8), [len(content)], platform, default=0, doc="The weights and the layer list"
    )
    size, doc = (
        max(program.scratch_bytes, LINE_BYTES),
        "Room for any state, and for activations that do not fit on chip",
    )
    scratch = replace(
        tensor("scratch", Unsigned(8), [size], platform, default=0, doc=doc),
        scratch=True,
        resume=resume if engine.state else None,
    )
    blueprint, goes_on = (
        Blueprint(engine, rates, Kernels.of(engine, rates, platform)),
        resume if engine.state else as_expr(0),
    )
    nodes = engine_nodes(
        blueprint, batch, goes_on, replace(image, contents=content), scratch, inputs, outputs
    )
    registers = [batch, *(each.address for each in (*inputs, *outputs, image, scratch))]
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
        check_names("input", inputs, list(self.network.inputs))
        if settings.get("resume"):
            raise InputError(
                "resume=1 goes on from an earlier job, and here each job is the first. Give all the inferences in one "
                "job, along one more axis in front: the state carries from each to the next."
            )
        named, words, warnings = {each.name: each for each in self.tensors}, Arrays(), tuple[str, ...]()
        for name, array in inputs.items():
            (x, more), shape = input_bytes(array, self.network, name), shape_of(self.network.inputs[name])
            if x.shape != shape and (x.shape[1:] != shape or not 0 < len(x) <= MOST_BATCH):
                raise InputError(
                    f"Input {name} must have shape {shape}, or for up to {MOST_BATCH:,} inferences one more axis in "
                    f"front. It has {x.shape}."
                )
            batch = 0 if x.shape == shape else len(x)
            if words and batch != settings["batch"]:
                raise InputError(
                    f"Input {name} has shape {x.shape}. Give it as many inferences as {next(iter(words))}."
                )
            if max(settings.get("batch", batch), 1) != max(batch, 1):
                raise InputError(f"Input {name} holds {max(batch, 1)} inferences, so leave batch out.")
            settings, warnings = {**settings, "batch": batch}, warnings + more
            words[name] = as_words(f"Input {name}", x, named[name].type)
        planned, image = tensor_jobs.plan(self, {}, {}, settings, seed), named["image"].contents
        assert image is not None
        return Job(planned.inputs | words | {"image": image}, planned.settings, warnings)

    def _each(self, job: Job) -> Arrays:
        """The inputs, with a row for each inference."""
        return {name: job.inputs[name].reshape(_count(job), -1) for name in self.network.inputs}

    def _outputs(self, job: Job, results: Arrays) -> Arrays:
        outputs = (each for each in self.tensors if each.name in results)
        return {
            y.name: results[y.name].view(y.type.dtype).reshape(y.logical_shape(job.settings)) for y in outputs
        }

    def _reference(self, job: Job) -> Arrays:
        return self._outputs(job, reference.infer_each(self.network, self._each(job)))

    def model(self, job: Job) -> Outcome:
        inputs, scratch = (
            (x.view(np.int8) for x in self._each(job).values()),
            np.zeros(self.program.scratch_bytes, np.int8),
        )
        outputs = {name: np.zeros((_count(job), y.size), np.int8) for name, y in self.network.outputs.items()}
        run_image(
            self.program.engine, job.inputs["image"].view(np.int8), scratch, [*inputs, *outputs.values()]
        )
        return Outcome(self._outputs(job, outputs))

    def _play(
        self, timing: JobTiming, schedule: EngineSchedule, left: int, *, first: bool
    ) -> tuple[int, list[int]]:
        """The cycles of a schedule, and when each of its records ends."""
        bases = [timing.job.settings[f"{name}_address"] for name in ("image", "scratch", *self.network.ends)]
        played = ScheduleTiming(schedule, self.blueprint, self.nodes, timing.new_ports(), bases)
        return played.run(timing.start, left, first=first) - timing.start + _ROUND_CYCLES, played.ends

    def predict(self, job: Job, *, mem_latency: int = 20, in_turn: bool = False) -> int:
        timing = JobTiming(self.graph, job, mem_latency, half_duplex=in_turn, serial=False)
        known, total = dict[tuple[int, int, bool], int](), timing.start + _JOB_CYCLES
        for number, (schedule, left) in enumerate(self.program.rounds(_count(job))):
            key = schedule.members, min(left, schedule.members), not number
            if key not in known:
                known[key] = self._play(timing, schedule, left, first=not number)[0]
            total += known[key]
        return total

    def work(self, job: Job) -> int | None:
        return self.network.macs * _count(job)

    def layers(self) -> list[Json]:
        program, count = self.program, len(self.network.layers)
        settings = {each.address.name: 0 for each in self.tensors}
        timing = JobTiming(self.graph, Job({}, settings), 20, half_duplex=False, serial=False)
        whole, ends = self._play(timing, program.single, 1, first=True)
        cycles, read, written = [0] * count, [0] * count, [0] * count
        for task, before, end in zip(program.single.tasks, [0, *ends], [*ends[:-1], whole], strict=False):
            cycles[task.layer] += end - before
        for command in program.single.commands:
            if command.kind <= CommandKind.STORE and command.when != When.CARRIED:
                (written if command.kind == CommandKind.STORE else read)[command.layer] += (
                    command.length * command.repeats
                )
        return [
            {
                "layer": number,
                "kind": layer.kind,
                "input": list(shape_of(layer.x)),
                "output": list(shape_of(layer.output)),
                "macs": layer.macs,
                "cycles": cycles[number],
                "utilization": layer.macs / (program.engine.macs * cycles[number]) if cycles[number] else 0.0,
                "bytes_read": read[number],
                "bytes_written": written[number],
            }
            for number, layer in enumerate(self.network.layers)
        ]


def _count(job: Job) -> int:
    """Its inferences."""
    return max(job.settings["batch"], 1)
