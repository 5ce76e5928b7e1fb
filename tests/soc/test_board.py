"""A board's top level, simulated at its serial pins, under the Python driver that users get."""

import contextlib
import functools
import importlib
import os
import pty
import select
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from shipped import SMALL, every_design, small_network

from tilewright import flow
from tilewright.errors import InputError, ToolError
from tilewright.hls import Float32, Signed, Unsigned, cast, const, delay, design, kernel, procedure
from tilewright.sim.board import load_driver
from tilewright.soc.board import BOARDS, choose_pll

EXAMPLES = Path(__file__).parents[2] / "examples"
FAST = {"clock": 24, "baud": 3_000_000}


@kernel
def difference(x: Signed(12)) -> Signed(13):
    return x - delay(x, 1)


@functools.cache
def gemm():
    return flow.build_board("gemm", "icebreaker", SMALL["gemm"][0], memory=4, **FAST)


@functools.cache
def stream():
    return flow.build_board(difference, "ulx3s", {"lanes": 3})


def matrices(seed=0):
    a, b = np.random.default_rng(seed).integers(-128, 128, (2, 9, 9), np.int8)
    return {"a": a[:5], "b": b[:, :7]}, a[:5].astype(int) @ b[:, :7]


class Faulty:
    """Spoils the byte numbered `at` of those that go one way."""

    def __init__(self, port, way, at, spoil):
        self.port, self.way, self.at, self.spoil = port, way, at, spoil
        self.reset_input_buffer = port.reset_input_buffer

    def passing(self, way, data):
        if way != self.way:
            return data
        at, self.at = self.at, self.at - len(data)
        return data[:at] + self.spoil(data[at]) + data[at + 1 :] if 0 <= at < len(data) else data

    def write(self, data):
        return self.port.write(self.passing("to", data))

    def read(self, size):
        return self.passing("from", self.port.read(size))


def test_the_written_driver_multiplies_matrices(tmp_path, monkeypatch):
    for name, text in gemm().files().items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "gemm_driver", raising=False)
    with importlib.import_module("gemm_board").Board(flow.SimulatedPort(gemm())) as board:
        inputs, product = matrices()
        assert np.array_equal(board.run(inputs)["c"], product) and board.counters["cycles"] > 5 * 7 * 9 / 2
        every_byte = bytes(range(256))
        board.write_memory(4096 - 259, every_byte)
        assert board.read_memory(4096 - 259, 256) == every_byte
        with pytest.raises(ValueError, match="memory has 4096"):
            board.run({"a": np.ones((40, 40), int), "b": np.ones((40, 40), int)})
        with pytest.raises(ValueError, match="Input b is missing"):
            board.run({"a": inputs["a"]}, {"n": 7})
        with pytest.raises(RuntimeError, match="a read failed"):
            board.driver.run(board.make_job(inputs, {}) | {"a_address": 4096}, None)


@pytest.mark.parametrize("way", ["to", "from"])
@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda byte: b"", id="lost"),
        pytest.param(lambda byte: bytes([byte ^ 4]), id="changed", marks=pytest.mark.full),
    ],
)
def test_a_spoilt_byte_is_an_error_and_the_next_job_is_right(way, spoil):
    host, (inputs, product) = load_driver(gemm()), matrices()
    with flow.SimulatedPort(gemm()) as port:
        counting = Faulty(port, way, -1, spoil)
        host.Board(counting).run(inputs)
        total = -1 - counting.at
        # The first byte only repeats the mark that starts a request.
        for at in [*range(2, 9), *range(9, total - 1, total // 6), total - 1]:
            board = host.Board(Faulty(port, way, at, spoil))
            with pytest.raises(host.LinkError, match="was lost"):
                board.run(inputs)
            assert np.array_equal(board.run(inputs)["c"], product)


def test_packets_longer_than_the_queues_keep_their_lanes():
    x = np.random.default_rng(0).integers(-2048, 2048, (2, 1001))
    result = flow.sim(stream(), {"x": x})
    assert result.passed and result.cycles is None and result.to_json()["board"] == "ULX3S"
    assert np.array_equal(result.outputs["y"][0], np.diff(x[0], prepend=0))


def test_the_driver_knows_another_bitstream():
    host = load_driver(flow.build_board(difference, "ulx3s", {"lanes": 2}))
    with (
        host.Board(flow.SimulatedPort(stream())) as board,
        pytest.raises(host.LinkError, match="another design"),
    ):
        board.run({"x": [1, 2]})


def test_a_wrong_design_fails_the_check(monkeypatch):
    monkeypatch.setattr(gemm().accelerator.design, "reference", lambda job: {"c": np.zeros((5, 7), int)})
    result = flow.sim(gemm(), matrices()[0])
    assert not result.passed and result.mismatches == 35


@contextlib.contextmanager
def terminal(port):
    """A pseudo-terminal's name, with the simulated board at its far end."""
    far, near = pty.openpty()
    stop = threading.Event()

    def carry():
        while not stop.is_set():
            if select.select([far], [], [], 0.01)[0]:
                port.write(os.read(far, 1 << 16))
                os.write(far, port.read(1 << 16))

    (thread := threading.Thread(target=carry)).start()
    try:
        yield os.ttyname(near)
    finally:
        stop.set()
        thread.join()
        os.close(far)
        os.close(near)


def test_sim_runs_through_a_serial_port(tmp_path):
    with flow.SimulatedPort(gemm()) as port, terminal(port) as name:
        result = flow.sim(gemm(), matrices()[0], port=name)
    assert result.passed and result.port == name and np.array_equal(result.outputs["c"], matrices()[1])
    with pytest.raises(ToolError, match="could not open port"):
        flow.sim(gemm(), matrices()[0], port=str(tmp_path / "absent"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: flow.build_board(difference, "arty"), "one of ulx3s, orangecrab"),
        (lambda: flow.build_board(difference, "colorlight", device="85k"), "must be 25k"),
        (lambda: flow.build_board(difference, "icebreaker", clock=5), "gives 16.* to 270 MHz"),
        (lambda: flow.build_board(difference, "ulx3s", baud=9_000_000), "from 300 to 6250000"),
        (lambda: flow.build_board(difference, "ulx3s", baud=5_900_000), "does not divide"),
        (lambda: flow.build_board(difference, "ulx3s", memory=64), "no memory port"),
        (lambda: flow.build_board(difference, "ulx3s", {"dma": True}, memory=48), "32, 64, 128, 256 KiB"),
        (lambda: flow.sim(gemm(), None, dict.fromkeys("mnk", 64)), "Use --memory 32"),
        (lambda: flow.sim(stream(), stall=0.5), "Leave --stall"),
        (lambda: flow.sim(difference, port="COM3"), "--port is for a board"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.full
@pytest.mark.parametrize("name", every_design())
def test_every_shipped_design(name):
    parameters, settings = SMALL[name]
    for dma in (False, True):
        system = flow.build_board(name, "ulx3s", parameters | ({"dma": True} if dma else {}), baud=5_000_000)
        known = {register.name for register in system.accelerator.design.registers}
        inputs = flow.build(name, parameters, dma=True).job({}, settings).inputs if not dma else None
        if not system.accelerator.design.uses_memory:
            inputs = {
                p.name: inputs[p.name].reshape(-1, *(inputs[p.name].shape[1:2] * p.video), *p.token_shape)
                for p in system.accelerator.design.inputs
            }
        result = flow.sim(system, inputs, {key: value for key, value in settings.items() if key in known})
        assert result.passed, result.problems


@procedure
def lookup(keys: Unsigned(8)[16], table: Float32[100]):
    found = np.zeros(16, np.float32)
    for n in range(16):
        found[n] = table[keys[n]]
    return found


@pytest.mark.full
def test_a_procedure_and_its_fault():
    system, table = flow.build_board(lookup, "orangecrab"), np.linspace(-1, 1, 100, dtype=np.float32)
    result = flow.sim(system, {"keys": np.arange(16) * 6, "table": table})
    assert result.passed and np.array_equal(*result.outputs.values(), table[:96:6])
    failed = flow.sim(system, {"keys": np.arange(16) * 7, "table": table})
    assert not failed.passed and len(failed.faults) == 1 and "ended with an error" in failed.faults[0]


@pytest.mark.full
@pytest.mark.parametrize("example", ["float_fir", "programmable_fir", "sobel", "resampler", "glow"])
def test_examples(example):
    result = flow.sim(flow.build_board(EXAMPLES / f"{example}.py", "ulx3s", baud=5_000_000))
    assert result.passed, result.problems


@pytest.mark.full
def test_streams_beside_memory():
    @design(memory=["kept"])
    def both(x: Signed(12)):
        return {"shown": difference(x), "kept": x * 3}

    x = np.arange(-700, 700)
    result = flow.sim(flow.build_board(both, "ulx3s", baud=5_000_000), {"x": x})
    assert (
        result.passed
        and np.array_equal(result.outputs["kept"], 3 * x)
        and len(result.outputs["shown"]) == 1400
    )


@pytest.mark.full
def test_a_network(tmp_path):
    system = flow.build_board(small_network(tmp_path), "ulx3s", baud=5_000_000)
    result = flow.sim(system)
    assert result.passed, result.problems
    for name, content in system.drivers().items():
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    host = load_driver(system)
    host.__file__ = str(tmp_path / "driver.py")
    x = system.accelerator.job({}, {}).inputs["x"]
    with host.Board(flow.SimulatedPort(system)) as board:
        assert np.array_equal(board.infer(x), result.outputs["y"])


@pytest.mark.full
@pytest.mark.parametrize("mhz", [24, 36, 48, 100.5])
def test_the_ice40s_dividers_are_those_of_icepll(mhz):
    command = [Path(sys.executable).with_name("yowasp-icepll"), "-i", "12", "-o", str(mhz)]
    printed, pll = (
        subprocess.run(command, capture_output=True, text=True).stdout,
        choose_pll("ice40", 12, mhz),
    )
    found = dict(line.split()[:2] for line in printed.splitlines() if line.startswith(("DIV", "FILTER")))
    assert {key.rstrip(":"): int(value) for key, value in found.items()} == pll.parameters


@kernel
def smooth(x: Signed(16, 15)) -> Signed(16, 15):
    return cast(const([0.25, 0.75], Signed(16, 15)) @ [x, delay(x, 1)], Signed(16, 15))


@pytest.mark.full
@pytest.mark.parametrize("name", BOARDS)
def test_a_bitstream_for_each_board(name, tmp_path):
    built = flow.board(flow.build_board(smooth, name), tmp_path)
    assert built.met and built.clock_mhz == BOARDS[name].clock_mhz
    preamble = b"\x7e\xaa\x99\x7e" if name == "icebreaker" else b"\xff\xff\xbd\xb3"
    assert preamble in built.path.read_bytes()[:200] and (tmp_path / "smooth_board.py").exists()


@pytest.mark.full
def test_a_bitstream_that_misses_its_clock_is_not_written(tmp_path):
    @kernel
    def copy(x: Unsigned(1)) -> Unsigned(1):
        return x

    built = flow.board(flow.build_board(copy, "icebreaker", clock=96), tmp_path / "out")
    assert not built.met and "Try --clock" in built.to_text() and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("oscillator", "asked", "given"),
    [
        (25, 40, 40),
        (25, 48, 575 / 12),
        (25, 50, 50),
        (25, 60, 60),
        (48, 72, 72),
        (48, 50, 50),
        (48, 100, 100),
    ],
)
def test_the_ecp5s_pll_stays_within_its_limits(oscillator, asked, given):
    pll = choose_pll("ecp5", oscillator, asked)
    dividers = pll.parameters
    detector = oscillator / dividers["CLKI_DIV"]
    vco = detector * dividers["CLKFB_DIV"] * dividers["CLKOP_DIV"]
    assert detector >= 10 and 400 <= vco <= 800
    assert pll.mhz == pytest.approx(given) == vco / dividers.get("CLKOS_DIV", dividers["CLKOP_DIV"])


@pytest.mark.full
def test_nextpnr_finds_the_clock_on_the_plls_second_output(tmp_path):
    built = flow.board(flow.build_board(smooth, "colorlight_v8", clock=40), tmp_path)
    assert built.met and built.clock_mhz == 40


def test_the_colorlight_v8_has_its_own_serial_pins():
    assert flow.build_board(difference, "colorlight_v8").board.pins == {
        "oscillator": "P6",
        "rx": "R7",
        "tx": "T6",
    }


def test_the_orangecrab_can_be_loaded_twice(tmp_path):
    """The stand-in for dfu-suffix refuses a file that has a suffix, as the real one does."""
    tools = {
        "dfu-suffix": 'for file; do :; done; ! grep -q UFD "$file" && printf UFD >> "$file"',
        "dfu-util": 'for file; do :; done; cat "$file"',
    }
    for name, script in tools.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "my design.bit").write_text("bits")
    command = BOARDS["orangecrab"].loader.format("'my design.bit'")
    environment = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    for _ in range(2):
        loaded = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert (loaded.returncode, loaded.stdout) == (0, "bitsUFD")


def test_the_driver_turns_the_latency_timer_off(monkeypatch):
    asked = []
    monkeypatch.setattr("serial.Serial", lambda *_, **__: SimpleNamespace(set_low_latency_mode=asked.append))
    load_driver(stream()).Board("a port")
    assert asked == [True]
