"""Runs the Verilog of compiled kernels in Icarus, many to a simulation, touching only their ports."""

import random
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from amaranth.hdl import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright import toolchain
from tilewright.hdl.verilog import to_verilog
from tilewright.hls.kernel import Pipeline

BENCH = """
module bench;
  reg clk = 0, rst = 1;
  reg [{inputs}-1:0] stimulus, script [0:{cycles}-1];
  wire [{outputs}-1:0] response;
  integer cycle;
  batch dut(.clk(clk), .rst(rst), .stimulus(stimulus), .response(response));
  initial begin
    $readmemh("script.hex", script);
    #1 clk = 1;
    for (cycle = 0; cycle < {cycles}; cycle = cycle + 1) begin
      #1 clk = 0; rst = 0; stimulus = script[cycle];
      #1 $display("%b", response);
      #1 clk = 1;
    end
    $finish;
  end
endmodule
"""


@dataclass
class Case:
    """A pipeline and its data: arrays of words with a row for each token, in whole beats."""

    pipeline: Pipeline
    inputs: dict
    statics: dict = field(default_factory=dict)
    clears: tuple = ()
    """The beats on which `clear` is high."""
    stall: float = 0.3


def icarus(sources, script=""):
    """What a Verilog bench prints. `script` becomes the file script.hex."""
    tool = toolchain.require("icarus")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "all.v").write_text(sources)
        (folder / "script.hex").write_text(script)
        tool.run("-g2005", "-o", "bench", "all.v", cwd=folder)
        return tool.run("-n", "bench", program="vvp", cwd=folder)


def full_range(type, tokens, seed=0):
    """Random words, a third of them at or next to the ends of the range and zero."""
    rng = random.Random(seed)
    corners = [w for w in (type.low, type.low + 1, -1, 0, 1, type.high) if type.low <= w <= type.high]
    words = [
        rng.choice(corners) if rng.random() < 1 / 3 else rng.randint(type.low, type.high)
        for _ in range(tokens * type.words)
    ]
    return np.array(words, object).astype(type.dtype).reshape(tokens, *type.shape)


def simulate(cases):
    """Each case's outputs. Every register powers up unknown, and gets one cycle of reset."""
    batch = _Batch([case.pipeline.datapath() for case in cases])
    scripts = [_script(case, random.Random(index)) for index, case in enumerate(cases)]
    cycles = max(map(len, scripts))
    rows = [0] * cycles
    for script, wires in reversed(list(zip(scripts, batch.driven, strict=True))):
        script += [script[-1]] * (cycles - len(script))
        rows = [row << len(wires) | word for row, word in zip(rows, script, strict=True)]
    bench = BENCH.format(inputs=len(batch.stimulus), outputs=len(batch.response), cycles=cycles)
    printed = icarus(to_verilog(batch, "batch") + bench, "\n".join(f"{row:x}" for row in rows))
    lines = [line[::-1] for line in printed.splitlines()[:cycles]]
    results, start = [], 0
    for case, script, wires in zip(cases, scripts, batch.watched, strict=True):
        results.append(_outputs(case, script, [line[start : start + len(wires)] for line in lines]))
        start += len(wires)
    return results


class _Batch(wiring.Component):
    def __init__(self, datapaths):
        self.datapaths = datapaths
        self.driven = [Cat(d.enable, d.i_valid, d.clear, *_ports(d.i), *_ports(d.statics)) for d in datapaths]
        self.watched = [Cat(d.o_valid, *_ports(d.o)) for d in datapaths]
        super().__init__({"stimulus": In(len(Cat(self.driven))), "response": Out(len(Cat(self.watched)))})

    def elaborate(self, platform):
        m = Module()
        for index, datapath in enumerate(self.datapaths):
            m.submodules[f"case{index}"] = datapath
        m.d.comb += [Cat(self.driven).eq(self.stimulus), self.response.eq(Cat(self.watched))]
        return m


def _ports(group):
    return [getattr(group, name) for name in group.signature.members]


def _pack(arrays, types):
    word, bits = 0, 0
    for name, type in types.items():
        for value in np.asarray(arrays[name], object).flat:
            word |= (int(value) % (1 << type.width)) << bits
            bits += type.width
    return word, bits


def _pauses(stall, rng):
    while rng.random() < stall:
        yield rng.choice([0b00, 0b01, 0b10])


def _script(case, rng):
    """A word for each cycle. Idle and frozen cycles carry noise, which must change nothing."""
    traced, lanes = case.pipeline.traced, case.pipeline.lanes
    statics, _ = _pack(case.statics, traced.statics)
    script = []
    for beat in range(len(next(iter(case.inputs.values()))) // lanes):
        data, bits = _pack({n: a[beat * lanes :][:lanes] for n, a in case.inputs.items()}, traced.inputs)
        held = statics << (bits + 3)
        for control in (*_pauses(case.stall, rng), 0b11):
            payload = data << 1 | (beat in case.clears) if control == 0b11 else rng.getrandbits(bits + 1)
            script.append(held | payload << 2 | control)
            # A beat, or a gap, lasts one interval.
            script += [
                held | rng.getrandbits(bits + 1) << 2 | 0b01
                for _ in range((control & 1) * (case.pipeline.ii - 1))
            ]
    return script + [held | 0b01] * (case.pipeline.latency + 1)


def _outputs(case, script, lines):
    pipeline = case.pipeline
    moving = [(word >> 1 & 1, line) for word, line in zip(script, lines, strict=True) if word & 1]
    entered = [0] * pipeline.latency + [valid for valid, _ in moving]
    assert [line[0] for _, line in moving] == [str(valid) for valid in entered[: len(moving)]]
    beats = [line for _, line in moving if line[0] == "1"]
    outputs, start = {}, 1
    for name, type in pipeline.traced.outputs.items():
        stop = start + type.bits * pipeline.lanes
        texts = [beat[i : i + type.width][::-1] for beat in beats for i in range(start, stop, type.width)]
        assert set("".join(texts)) <= {"0", "1"}, f"{name} has unknown bits"
        words = [int(text, 2) - ((type.signed and text[0] == "1") << type.width) for text in texts]
        outputs[name], start = np.array(words, object).reshape(-1, *type.shape), stop
    return outputs
