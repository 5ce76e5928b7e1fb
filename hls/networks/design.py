"""A network as a design: the engine, and the image that makes it run this network."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from amaranth.lib import wiring

from tilewright.errors import InputError
from tilewright.formats.documents import Json
from tilewright.formats.networks.layers import Activation, Network
from tilewright.hdl.memory_port import LINE_BYTES, PortShape
from tilewright.hls.builder import tensor_jobs
from tilewright.hls.interface.design import Arrays, Design, Job, Outcome
from tilewright.hls.networks import reference, timing
from tilewright.hls.networks.engine import LONGEST, Destination
from tilewright.hls.networks.hardware.core import PROBES, EngineCore
from tilewright.hls.networks.hardware.kernels import Kernels
from tilewright.hls.networks.inputs import input_bytes
from tilewright.hls.networks.model import run_image
from tilewright.hls.networks.program import NetworkProgram
from tilewright.hls.values.expr import Register, Settings, choose
from tilewright.hls.values.tensor import Tensor, tensor
from tilewright.hls.values.types import Signed, Unsigned, Words
from tilewright.hls.values.words import as_words, check_names

MOST_BATCH = (1 << 16) - 1
_SCALE_BITS, _TABLE_BITS = 70, 512 * 32


@dataclass(kw_only=True, eq=False)
class NetworkDesign(Design):
    """Nothing in its hardware, its registers included, depends on the network."""

    network: Network
    program: NetworkProgram
    bus: int
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()

    def __post_init__(self) -> None:
        platform, image = self.platform, np.frombuffer(self.program.image, np.uint8)
        batch = Register("batch", 0, MOST_BATCH, doc="Inferences in a job. 0 is one, with no axis for it")

        def end(name: str, of: Activation) -> Tensor:
            shape = _shape(of)
            doc = f"Each byte stands for {of.scale:.9g} x (byte {'+' if of.zero < 0 else '-'} {abs(of.zero)})"
            type = Signed(8) if of.signed else Unsigned(8)
            plain = tensor(name, type, (choose(batch, batch, 1), *shape), platform, dense=True, doc=doc)
            most = (1 << min(platform.address_bits, 32)) - 1
            stride = Register(
                f"{name}_stride", 0, most, doc=f"Bytes from one inference's {name} to the next's"
            )
            return replace(
                plain, strides=(stride, *plain.strides[1:]), bare=batch == 0, steps=(of.scale, of.zero)
            )

        x, y = end("x", self.network.x), end("y", self.network.y)
        weights = tensor(
            "image", Unsigned(8), [len(image)], platform, default=0, doc="The weights and the layer list"
        )
        size = max(self.program.scratch_bytes, LINE_BYTES)
        doc = "Room for activations that do not fit on chip"
        scratch = tensor("scratch", Unsigned(8), [size], platform, default=0, doc=doc)
        self.inputs = (x, replace(weights, contents=image), replace(scratch, scratch=True))
        self.outputs = (y,)
        strides = [stride for each in (x, y) if isinstance(stride := each.strides[0], Register)]
        self.registers = (batch, *(each.address for each in (x, y, weights, scratch)), *strides)
        self.read = self.write = PortShape(self.bus, platform.address_bits, LONGEST, 1, platform.lut_ram)
        self.probes, self.macs, self.follows_memory = PROBES, self.program.engine.macs, True
        self.reference = self._reference

    @cached_property
    def kernels(self) -> Kernels:
        return Kernels.of(self.program.engine, self.platform)

    def core(self) -> wiring.Component:
        return EngineCore(self, self.program.engine, self.kernels)

    def job(self, inputs: Mapping[str, Words], settings: Settings, *, seed: int = 0) -> Job:
        check_names("input", inputs, ["x"])
        (x, image, _), arrays, warnings = self.inputs, dict(inputs), tuple[str, ...]()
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
        (y,) = self.outputs
        return {"y": np.stack(results).view(y.type.dtype).reshape(y.logical_shape(job.settings))}

    def _reference(self, job: Job) -> Arrays:
        return self._outputs(job, [reference.infer(self.network, x)[self.network.y] for x in self._each(job)])

    def model(self, job: Job) -> Outcome:
        program, image, size = self.program, job.inputs["image"].view(np.int8), self.network.y.size
        results = [
            run_image(program.engine, image, x.view(np.int8), size, program.scratch_bytes)
            for x in self._each(job)
        ]
        return Outcome(self._outputs(job, results))

    def _ends(self, mem_latency: int = 20, in_turn: bool = False) -> list[int]:
        return timing.record_ends(
            self.program, self.kernels, timing.MemoryTiming(self.bus // 8, mem_latency, in_turn)
        )

    def predict(self, job: Job, *, mem_latency: int = 20, in_turn: bool = False) -> int:
        return timing.JOB_CYCLES + len(self._each(job)) * self._ends(mem_latency, in_turn)[-1]

    def work(self, job: Job) -> int | None:
        return self.network.macs * len(self._each(job))

    def layers(self) -> list[Json]:
        program, count = self.program, len(self.network.layers)
        cycles, read, written, ends = [0] * count, [0] * count, [0] * count, self._ends()
        for (layer, record), before, end in zip(program.records, [0, *ends], ends, strict=False):
            cycles[layer] += end - before
            size = np.prod([record[f"last_out_{part}"] + 1 for part in ("row", "run", "byte")])
            written[layer] += int(size) * bool(record["out_origin"])
        for command in program.commands:
            read[command.layer] += command.length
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

    def report(self) -> Json:
        engine = self.program.engine
        bits = {
            Destination.ACTIVATIONS: 8 * engine.activation_bytes,
            Destination.WEIGHTS: 8 * engine.weight_bytes,
            Destination.SCALES: _SCALE_BITS * engine.channels,
            Destination.TABLES: _TABLE_BITS * engine.finishers,
        }
        return {
            "kernels": [pipeline.report() for pipeline in vars(self.kernels).values()],
            "buffers": [{"name": store.name.lower(), "bits": size} for store, size in bits.items()],
        }


def _shape(of: Activation) -> tuple[int, ...]:
    """Without the batch axis."""
    return (of.shape[1:] if len(of.shape) > 1 and of.shape[0] == 1 else of.shape) or (1,)
