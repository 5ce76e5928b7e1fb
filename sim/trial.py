"""One job on the bench: what goes in, what should come out, and the verdict."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import BinaryIO

import numpy as np

from tilewright.errors import InputError
from tilewright.hls.interface.design import Arrays, Job, Outcome
from tilewright.hls.values.ieee import from_bits, rounded
from tilewright.hls.values.types import Words
from tilewright.hls.values.words import check_names
from tilewright.sim.exactness import nearness
from tilewright.sim.memory_image import MemoryImage
from tilewright.sim.options import Aborted, AnyJob, Illegal, Misframed, Options
from tilewright.sim.result import Nearness, Result, compare
from tilewright.sim.stream_files import StreamFile
from tilewright.soc import Accelerator, StatusBits

_LEAST_PATIENCE = 5_000


def _doubts(inputs: Arrays, outcome: Outcome) -> Iterator[str]:
    """Why a pass would show little."""
    advice = "so this run shows little. Try other data or settings."
    if inputs and not any(array.any() for array in inputs.values()):
        yield f"Every input is 0, {advice}"
    elif not any(outcome.readings.values()) and not any(
        ((a != 0) & (a == a)).any() for a in outcome.outputs.values()
    ):
        yield f"Every output is 0, NaN or empty, {advice}"


class Trial:
    def __init__(
        self, accelerator: Accelerator, job: AnyJob, options: Options, *, use_reference: bool = True
    ) -> None:
        self._accelerator, self._options = accelerator, options
        design = accelerator.design
        self._raw = dict(job.raw) if isinstance(job, Illegal) else None
        self._reset_after = job.after if isinstance(job, Aborted) else None
        last, beats = (job.last, job.beats) if isinstance(job, Misframed) else ({}, {})
        self._job = job = job if isinstance(job, Job) else job.job
        if self._reset_after is not None and self._reset_after < 1:
            raise InputError(f"A job can be aborted after 1 cycle or more, not {self._reset_after}.")
        names = [axis.port.name for axis in accelerator.streams]
        check_names("stream", [*last, *beats], names)
        check_names("register", self._raw or {}, job.settings)
        self._image = MemoryImage(design, job)
        self._streams = [
            StreamFile(axis, last.get(name), beats.get(name) if self._raw is None else 0)
            for axis, name in zip(accelerator.streams, names, strict=True)
        ]

        outcome = design.model(job := replace(job, max_cycles=options.max_cycles))
        self._fault, self._unfinished = outcome.fault, outcome.unfinished
        reference = design.reference if use_reference and not outcome.fault else None
        self._expected, printed = design.referred(job) if reference else (outcome.outputs, "")
        self._nearness: dict[str, Nearness] = {}
        self.result = Result(
            checked_against="reference" if reference else "model",
            data=dict(job.data),
            printed=printed,
            predicted_cycles=accelerator.predict(job, mem_latency=options.mem_latency),
            macs=design.macs,
            work=design.work(job),
            loops=design.loops(),
            layers=design.layers(),
            clips=outcome.clips,
            warnings=job.warnings + outcome.warnings,
        )
        self._readings = dict(outcome.readings)
        if not outcome.fault:
            self.result.warnings += tuple(_doubts(job.inputs, outcome))
        for name, modelled in outcome.readings.items():
            if (due := int(np.squeeze(self._expected.get(name, modelled)))) != modelled:
                self.result.faults.append(f"the model gives {modelled} for {name}, and the reference {due}")
        if reference:
            self._expected = {
                name: self._check_model(name, np.asarray(self._expected[name]), modelled)
                for name, modelled in outcome.outputs.items()
            }

    def _check_model(self, name: str, reference: Words, modelled: Words) -> Words:
        """Note where the model and the reference disagree, and return what the Verilog is held to."""
        port = next(port for port in self._accelerator.design.outputs if port.name == name)
        if port.type.is_float:
            parts = (
                np.stack([reference.real, reference.imag], -1) if reference.dtype.kind == "c" else reference
            )
            reference = rounded(parts, port.type)
        elif reference.dtype.kind == "f" and (fractions := reference[reference != np.rint(reference)]).size:
            raise InputError(
                f"The reference gives {fractions[0]} for {name}, and must give raw words, which are whole numbers. "
                "Scale and round as the design does, as with // or >>."
            )
        if modelled.shape != reference.shape:
            self.result.faults.append(
                f"the model gives {name} the shape {modelled.shape}, and the reference {reference.shape}"
            )
            return modelled
        if tolerance := self._accelerator.design.tolerances.get(name):
            self._nearness[name], faults = nearness(name, reference, modelled, tolerance)
            self.result.faults += faults
            return modelled
        count, examples = compare(name, reference, modelled)
        if count:
            self.result.faults.append(
                f"the model differs from the reference in {count} values: {examples[0]}"
            )
        return reference

    def prepare(
        self, files: Mapping[str, BinaryIO], limits: dict[str, int], random: np.random.Generator
    ) -> SimpleNamespace:
        """Append the job's data to `files`, raise `limits` by its beats, and return its part of the plan."""
        legal, options, predicted = self._raw is None, self._options, self.result.predicted_cycles
        self._image.write(files["memory.bin"], self._expected if legal else {}, random)
        for index, stream in enumerate(self._streams):
            port = stream.axis.port
            if stream.axis.is_input:
                beats = stream.write(files[stream.file], self._job.inputs[port.name], random)
            else:
                beats = len(port.beats(self._expected[port.name]).count) if legal else 0
            limits[f"limit{index}"] = limits.get(f"limit{index}", 0) + beats

        slowdown = 1 / (1 - max(options.stall, options.output_stall))
        # A design may compute for most of a job with silent ports.
        patience = int(2 * predicted + options.mem_latency + _LEAST_PATIENCE * slowdown)
        return SimpleNamespace(
            writes=self._accelerator.registers.writes(self._job.settings | (self._raw or {})),
            writes_during=[],
            meddle_for=predicted // 2 if options.meddle and legal else 0,
            reset_after=self._reset_after,
            limits=dict(limits),
            patience=patience,
            deadline=int(50 * slowdown * (predicted + patience)),
        )

    def dumps(self, image: BinaryIO) -> dict[str, bytes]:
        """What the harness's output files hold after a right run that began with the memory `image`."""
        files = {"memory.hex": self._image.dump(image, self._expected)}
        for stream in self._streams:
            if not stream.axis.is_input:
                port = stream.axis.port
                stream.write(records := io.BytesIO(), self._expected[port.name], None)
                files[stream.file] = records.getvalue()
        return {name: content for name, content in files.items() if content}

    def judge(self, files: Mapping[str, BinaryIO], seen: SimpleNamespace, faults: list[str]) -> None:
        """Fill in `result` from what the bench saw and from the job's part of `files`."""
        result = self.result
        result.faults += faults
        result.cycles, result.counters, result.status = (
            seen.cycles,
            seen.counters,
            StatusBits((seen.status or 0) & 0xFF),
        )
        if (seen.status or 0) >> 12:
            result.counters = {"error_line": seen.status >> 12}
        result.bytes_read, result.bytes_written = (
            seen.moved.get("bytes_read"),
            seen.moved.get("bytes_written"),
        )
        if seen.status is not None:
            self._check_status()
        ended = seen.complete and self._reset_after is None
        if ended:
            self._check_readings()
            for name, actual in (outputs := self._image.read(files)).items():
                if name not in self._unfinished:
                    self._compare(name, actual)
            result.outputs = self._accelerator.design.shown(outputs, self._job)
        for index, stream in enumerate(self._streams):
            if not stream.axis.is_input:
                name, beats = stream.axis.port.name, seen.moved.get(f"count{index}", 0)
                actual, words, framing = stream.read(files[stream.file], self._expected[name], beats)
                actual = from_bits(actual, stream.axis.port.type)
                result.faults += framing
                self._compare(name, actual, words)
                if ended:
                    result.outputs |= self._accelerator.design.shown({name: actual}, self._job)
        if not seen.complete and not result.faults:
            result.faults.append("the job did not end")

    @property
    def readings(self) -> dict[str, int]:
        """What each status register must hold after the job."""
        return self._readings

    @property
    def fault(self) -> str | None:
        """Why the job ends with an error, if it does."""
        return self._fault and self._fault[1]

    @property
    def expected(self) -> Arrays:
        return self._expected

    def judge_outputs(
        self, outputs: Arrays, status: StatusBits, counters: dict[str, int], faults: list[str]
    ) -> None:
        """Fill in `result` from what a driver got. A job that failed has no `outputs`."""
        result = self.result
        result.outputs, result.status, result.counters = (
            self._accelerator.design.shown(outputs, self._job),
            status,
            counters,
        )
        result.faults += faults
        self._check_status()
        for name, actual in outputs.items():
            if actual.shape == (wanted := self._expected[name].shape):
                self._compare(name, actual)
            else:
                result.faults.append(f"output {name} has the shape {actual.shape}, not {wanted}")

    def _compare(self, name: str, actual: Words, words: int | None = None) -> None:
        """A job that must fail has no right values."""
        if self._raw is None and not self._options.bus_error:
            count, examples = compare(name, self._expected[name], actual, words)
            self.result.mismatches += count
            self.result.examples += examples
            near = self._nearness.get(name, Nearness(True))
            self.result.exactness[name] = replace(near, bit_exact=False, error=None) if count else near

    def _check_readings(self) -> None:
        counters = self.result.counters
        for slot in self._accelerator.registers.readings:
            if slot.signed:
                counters[slot.name] = (counters[slot.name] + (1 << 31)) % (1 << 32) - (1 << 31)
            seen, due = counters[slot.name], self._readings[slot.name]
            if seen != due and self._raw is None and not self._options.bus_error:
                self.result.faults.append(f"the status register {slot.name} reads {seen}, not {due}")

    def _check_status(self) -> None:
        allowed = [StatusBits(0)]
        if self._raw is not None:
            allowed = [StatusBits.ILLEGAL_SETTING, StatusBits.REFUSED]
        elif error := self._options.bus_error:
            allowed = [StatusBits.READ_ERROR if error.channel == "read" else StatusBits.WRITE_ERROR]
        elif self._fault:
            # A procedure among streams has a status register of its own.
            (line, cause), whole = self._fault, self._accelerator.design.can_fault
            allowed = [StatusBits.FAULT] if whole else allowed
            self.result.faults.append(f"the job ended with an error at {cause}")
            if whole and (seen := self.result.counters.get("error_line")) != line:
                self.result.faults.append(f"error_line is {seen}, not {line}")
        if self.result.status not in allowed:
            wanted = " or ".join(status.name or "clear" for status in allowed)
            self.result.faults.append(
                f"the error status is {self.result.status.name or 'clear'}, not {wanted}"
            )
