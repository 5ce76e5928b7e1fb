"""Runs a function on streams as a design, and holds its Verilog to values worked out by the test."""

import json
import tempfile
from pathlib import Path

import numpy as np

from tilewright import flow
from tilewright.hls import Platform, Signed, source, stream_design
from tilewright.hls.values.symbolic import by_name
from tilewright.sim.simulators import build
from tilewright.soc import Accelerator

WORD = Signed(12)


def built(function, type=WORD, *, inputs="x", platform=None, ii=1, **port):
    streams = [source(name, type, **port) for name in inputs]
    outputs = by_name(function(*streams))
    return Accelerator(stream_design("dut", outputs, platform or Platform(), inputs=streams, ii=ii))


def words(*shape, seed=0, bits=12):
    return np.random.default_rng(seed).integers(-(1 << bits - 1), 1 << bits - 1, shape)


def check(accelerator, x, expected, settings=None, *, stall=0.3, simulator="icarus"):
    """`x` and `expected` are the arrays of `x` and `y`, or dicts of several."""
    inputs, outputs = (
        each if isinstance(each, dict) else {name: each} for name, each in (("x", x), ("y", expected))
    )
    result = flow.sim(accelerator, inputs, settings, simulator=simulator, stall=stall)
    assert (result.passed, result.problems) == (True, [])
    for name, array in outputs.items():
        assert result.outputs[name].tolist() == np.asarray(array).tolist()
    return result


def sent(accelerator, packets, *, others=None, reads=()):
    """The packets that leave `y`, as lists of signed words, for `packets` of any lengths on `x`.

    A dict among `packets` is written to the registers. `others` has the packets of further ports. With `reads`, it also
    gives those registers.
    """
    axes = {axis.port.name: axis for axis in accelerator.streams}
    registers, out = accelerator.manifest.get("registers", {}), axes["y"]

    def beats(axis, packet):
        if isinstance(packet, dict):
            return [[registers[name]["offset"], word % (1 << 32)] for name, word in packet.items()]
        size, per_beat = axis.word_bits // 8, axis.port.lanes * axis.port.type.words
        flat = [int(word).to_bytes(size, "little", signed=word < 0) for word in np.ravel(packet).tolist()]
        rows = [b"".join(flat[first : first + per_beat]) for first in range(0, len(flat), per_beat)]
        return [
            {
                "data": int.from_bytes(row.ljust(axis.beat_bytes, b"\x55"), "little"),
                "keep": (1 << len(row)) - 1,
                "last": int(number == len(rows) - 1),
            }
            for number, row in enumerate(rows)
        ]

    plan = {
        "inputs": {
            name: [beat for packet in each for beat in beats(axes[name], packet)]
            for name, each in ({"x": packets} | (others or {})).items()
        },
        "writes": [],
        "reads": [registers[name]["offset"] for name in reads],
        "signals": ["data", "last", *["keep"] * (out.port.lanes > 1)],
    }
    with tempfile.TemporaryDirectory() as name:
        Path(name, "plan.json").write_text(json.dumps(plan))
        simulator = build("icarus", {"design.v": accelerator.verilog}, accelerator.top)
        simulator.run(Path(__file__).with_name("video_bench.py"), Path(name))
        seen = json.loads(Path(name, "seen.json").read_text())
    given, size = [[]], out.word_bits // 8
    for beat in seen["beats"]:
        live = beat.get("keep", (1 << out.beat_bytes) - 1)
        assert live.bit_count() == live.bit_length() and (beat["last"] or live.bit_count() == out.beat_bytes)
        row = beat["data"].to_bytes(out.beat_bytes, "little")[: live.bit_count()]
        given[-1] += [
            int.from_bytes(row[n : n + size], "little", signed=True) for n in range(0, len(row), size)
        ]
        given += [[]] * beat["last"]
    given = [packet for packet in given if packet]
    return (given, seen["counts"]) if reads else given
