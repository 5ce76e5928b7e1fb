"""The contents of the harness's memory before and after a job."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from tilewright.errors import InputError
from tilewright.hls.interface.design import Arrays, Design, Job
from tilewright.hls.values.ieee import to_bits
from tilewright.hls.values.tensor import Tensor
from tilewright.sim.records import CHUNK_BYTES, Bytes, read_rows, write_rows

GUARD_BYTES = 64
MOST_BYTES = 1 << 30


@dataclass
class _Region:
    """Whole bus words that hold some tensors and the guard bytes round them."""

    start: int
    stop: int
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)


class MemoryImage:
    """Every byte is junk but for the inputs, and only outputs and scratch may be written. It may be empty."""

    def __init__(self, design: Design, job: Job) -> None:
        self._job, self._word = job, design.bus_bits // 8
        self._regions: list[_Region] = []
        top = 1 << design.platform.address_bits
        placed = [t for t in design.tensors if t in design.outputs or t.name in job.inputs]
        for tensor in sorted(placed, key=lambda t: t.span(job.settings)):
            address, size = tensor.span(job.settings)
            if address + size > top:
                raise InputError(
                    f"Tensor {tensor.name} runs past the top of memory: its {size} bytes need "
                    f"{tensor.address.name} to be at most {top - size:#x}, not {address:#x}."
                )
            start = max(address - GUARD_BYTES, 0) // self._word * self._word
            stop = -(-min(address + size + GUARD_BYTES, top) // self._word) * self._word
            if not self._regions or start > self._regions[-1].stop:
                self._regions.append(_Region(start, stop))
            region = self._regions[-1]
            region.stop = max(region.stop, stop)
            (region.outputs if tensor in design.outputs else region.inputs).append(tensor)
        total = sum(region.stop - region.start for region in self._regions)
        if total > MOST_BYTES:
            raise InputError(
                f"The bench's memory holds {MOST_BYTES >> 20} MiB, and these tensors span {total >> 20} MiB. "
                "Use smaller sizes or strides."
            )

    def write(self, file: BinaryIO, expected: Arrays, random: np.random.Generator) -> None:
        """Append the image. With no `expected` outputs, nothing may be written."""
        header = [len(self._regions)]
        for region in self._regions:
            header += [region.start // self._word, self._words(region), bool(region.outputs)]
        file.write(np.array(header, ">u8").tobytes())
        settings = self._job.settings
        for region in self._regions:
            data = random.integers(0, 256, region.stop - region.start, np.uint8)
            writable = np.zeros(len(data), np.uint8)
            for tensor in region.outputs if expected else ():
                # Every byte starts wrong, so one that is never written cannot pass by luck.
                wrong = ~to_bits(expected[tensor.name], tensor.type)
                tensor.write(self._span(region, data, tensor), wrong, settings)
                self._span(region, writable, tensor)[tensor.occupied(settings)] = 1
            # The inputs come second, so an output in place starts as its input.
            for tensor in region.inputs:
                if tensor.scratch:
                    self._span(region, writable, tensor)[:] = bool(expected)
                else:
                    tensor.write(self._span(region, data, tensor), self._job.inputs[tensor.name], settings)
            for start in range(0, len(data), CHUNK_BYTES):
                words, mask = (
                    a[start : start + CHUNK_BYTES].reshape(-1, self._word) for a in (data, writable)
                )
                write_rows(file, np.hstack([words, np.packbits(mask, axis=1, bitorder="little")]))

    def read(self, files: Mapping[str, BinaryIO]) -> Arrays:
        """The outputs, from the next dump in the harness's `files`."""
        outputs = {}
        for region in (region for region in self._regions if region.outputs):
            data = read_rows(files["memory.hex"], self._words(region), self._word).flatten()
            for tensor in region.outputs:
                outputs[tensor.name] = tensor.read(self._span(region, data, tensor), self._job.settings)
        return outputs

    def dump(self, image: BinaryIO, outputs: Arrays) -> bytes:
        """The dump that follows a job which wrote `outputs` into the next `image`."""
        image.read(8 * (1 + 3 * len(self._regions)))
        record, parts = self._word + -(-self._word // 8), []
        for region in self._regions:
            rows = np.frombuffer(image.read(self._words(region) * record), np.uint8)
            data = rows.reshape(-1, record)[:, ::-1][:, : self._word].flatten()
            for tensor in region.outputs:
                tensor.write(self._span(region, data, tensor), outputs[tensor.name], self._job.settings)
            parts += [data.reshape(-1, self._word)[:, ::-1].tobytes()] * bool(region.outputs)
        return b"".join(parts)

    def _words(self, region: _Region) -> int:
        return (region.stop - region.start) // self._word

    def _span(self, region: _Region, data: Bytes, tensor: Tensor) -> Bytes:
        address, size = tensor.span(self._job.settings)
        return data[address - region.start :][:size]
