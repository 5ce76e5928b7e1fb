"""Runs a job through a board's generated driver, on the board or on its simulation, and checks the outputs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType
from unittest.mock import patch

import numpy as np

from tilewright.errors import InputError, ToolError
from tilewright.formats.extras import optional
from tilewright.hls.interface.design import Arrays, Job
from tilewright.hls.values.ieee import from_bits, native_dtype, to_bits
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Type, Words
from tilewright.sim.options import Options
from tilewright.sim.result import BoardResult
from tilewright.sim.serial_port import SimulatedPort
from tilewright.sim.trial import Trial
from tilewright.soc import StatusBits
from tilewright.soc.board import BoardSystem
from tilewright.toolchain.progress import Progress, told


def load_driver(system: BoardSystem) -> ModuleType:
    """The module `NAME_board`, from the same text that users get."""
    modules: dict[str, ModuleType] = {}
    for file, text in reversed(system.drivers().items()):
        if file.endswith(".py"):
            module = ModuleType(file.removesuffix(".py"))
            with patch.dict(sys.modules, modules):
                exec(compile(text, file, "exec"), vars(module))
            modules[module.__name__] = module
    return modules[system.top]


def place_job(system: BoardSystem, job: Job) -> Job:
    """`job`, with its tensors in turn from the start of the board's memory."""
    addresses, free = {}, 0
    for tensor in system.accelerator.design.tensors:
        if tensor.address.name not in addresses:
            addresses[tensor.address.name] = free
            free += tensor.span(job.settings)[1]
            free += -free % system.alignment
    system.check_room(free)
    return replace(job, settings=job.settings | addresses)


def run_on_board(
    system: BoardSystem, job: Job, options: Options, port: str | None, progress: Progress | None = None
) -> BoardResult:
    """With no `port`, the board is simulated."""
    if options != Options(seed=options.seed, max_cycles=options.max_cycles):
        raise InputError(
            "A board has its own memory and pace, and only Verilator simulates it. "
            "Leave --stall, --mem-latency, --simulator and --waves out."
        )
    design, report = system.accelerator.design, told(progress)
    job, host = place_job(system, job), load_driver(system)
    report("Running the model", None)
    trial = Trial(system.accelerator, job, options)
    inputs = {
        p.name: _for_driver(job.inputs[p.name], p, job)
        for p in design.inputs
        if not getattr(p, "scratch", False)
    }
    # The driver takes a float for a float register that Python can pack.
    settings = {
        r.name: r.shown(job.settings[r.name]) if r.format and native_dtype(r.format) else job.settings[r.name]
        for r in design.registers
    }
    outputs: Arrays = {}
    status, faults, counters = StatusBits(0), [], {}
    report("Building for verilator" if port is None else f"Opening {port}", None)
    with _connected(system, host, port, options.seed, 4 * trial.result.predicted_cycles) as board:
        report(f"Running on the {'simulated ' * (port is None)}{system.board.title}", None)
        try:
            board.reset()
            for tensor in (port for port in design.outputs if isinstance(port, Tensor)):
                # Every byte starts wrong, so what an earlier run left cannot pass.
                address, size = tensor.span(job.settings)
                span = np.zeros(size, np.uint8)
                tensor.write(span, ~to_bits(trial.expected[tensor.name], tensor.type), job.settings)
                board.write_memory(address, span)
            seconds = 10 + 4 * trial.result.predicted_cycles / (system.pll.mhz * 1e6)
            given = board.run(inputs, settings, seconds if port else None)
            outputs = {p.name: _from_driver(given[p.name], p, job) for p in design.outputs}
            counters = board.counters
        except (RuntimeError, TimeoutError) as error:
            status = StatusBits(getattr(error, "status", 0))
            faults = [] if status else [str(error)]
            if StatusBits.FAULT in status:
                counters = {"error_line": board.driver._read("error_line")}
    trial.judge_outputs(outputs, status, counters, faults)
    result = BoardResult(**vars(trial.result), board=system.board.title, port=port)
    result.cycles = result.counters.pop("cycles", None)
    return result


class _BoundedPort(SimulatedPort):
    """Gives up on a design that works for more than `most` cycles, as a real run does by the wall clock."""

    most, _began = 0, 0

    def write(self, data: bytes) -> int:
        # The driver waits by reading the status or a register, in requests that carry no data.
        polls = len(data) <= 8 and data[1:2] in (b"\0", b"\1")
        if not polls:
            self._began = 0
        elif self.cycles - (began := self._began or self.cycles) > self.most:
            raise TimeoutError(f"The job still runs after {self.most:,} cycles.")
        else:
            self._began = began
        return super().write(data)


@contextmanager
def _connected(system: BoardSystem, host: ModuleType, port: str | None, seed: int, cycles: int) -> Iterator:
    opened: object = port
    if port is None:
        opened = simulated = _BoundedPort(system, seed=seed)
        simulated.most = cycles + 2 * system.patience + 100_000 * system.divisor
    else:
        optional("serial", "boards", "Serial ports")
    try:
        with host.Board(opened) as board:
            yield board
    except OSError as error:
        raise ToolError(f"The link to the {system.board.title} failed: {error}") from error


def _type(port: object, job: Job) -> Type:
    return port.type_in(job.settings) if isinstance(port, Tensor) else port.type  # type: ignore[attr-defined]


def _for_driver(array: Words, port: object, job: Job) -> Words:
    type = _type(port, job)
    words = to_bits(array, type)
    if isinstance(port, Tensor):
        words = words.reshape([size.value(job.settings) for size in port.shape])
    return words.view(native_dtype(type) or words.dtype)


def _from_driver(array: Words, port: object, job: Job) -> Words:
    array = np.stack([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array
    values = array if array.dtype.kind == "f" else from_bits(array, _type(port, job))
    return values.reshape(port.logical_shape(job.settings)) if isinstance(port, Tensor) else values
