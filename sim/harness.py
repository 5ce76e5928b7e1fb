"""The Verilog that surrounds a design in simulation, and the Python that steers it."""

from pathlib import Path

from tilewright.hls.interface.insight import Activity
from tilewright.sim.stream_files import StreamFile
from tilewright.sim.timeline import BINS
from tilewright.soc import Accelerator
from tilewright.soc.rendering import render
from tilewright.soc.socket import EVENTS

TOP = "tilewright__bench"
BENCH = Path(__file__).parent / "bench"
TEST = "tilewright_bench.py"


def harness_sources(accelerator: Accelerator, activity: Activity | None = None) -> dict[str, str]:
    """The harness and its models, by file name. With `activity`, it also prints `TIMELINE` lines."""
    socket = accelerator.wrapper
    models = [*sorted(BENCH.glob("*.v")), *sorted(socket.folder.glob("bench/*.v"))]
    streams, shared = [StreamFile(axis) for axis in socket.streams], BENCH.with_name("templates")
    facts = {"harness": TOP, "streams": streams, "events": EVENTS, "activity": activity, "bins": BINS}
    text = render(socket.harness, accelerator, None, shared, **facts)
    return {path.name: path.read_text() for path in models} | {"harness.v": text}


def bench_modules(accelerator: Accelerator) -> dict[str, str]:
    """The cocotb test and the socket's part of it, by file name."""
    paths = [
        BENCH / TEST,
        BENCH / "tilewright_streams.py",
        *sorted(accelerator.wrapper.folder.glob("bench/[!_]*.py")),
    ]
    return {path.name: path.read_text() for path in paths}
