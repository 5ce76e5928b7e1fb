# amaranth: UnusedElaboratable=no
"""Proofs about the Verilog of each block, by Yosys and ABC. Each must fail once a bug is planted in the block."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest
from planting import plant
from tiny_designs import adder_design, copy_design

from tilewright.hdl.fifo import Fifo, LutFifo, fifo_latency
from tilewright.hdl.gearbox import Pack, Unpack
from tilewright.hdl.handover import Handover
from tilewright.hdl.memory_port import PortShape
from tilewright.hdl.streams import Fork, Join, Skid, Stage
from tilewright.hdl.verilog import to_verilog
from tilewright.hls.values.expr import Register
from tilewright.soc.axi import AxiOptions
from tilewright.soc.axi.bursts import Splitter
from tilewright.soc.axi.control import JobControl, StreamControl
from tilewright.soc.axi.lite import LitePort
from tilewright.soc.axi.master import Master
from tilewright.soc.register_map import RegisterMap
from tilewright.toolchain import require

# Nothing here may settle an undefined value: registers keep a free start, and `-zinit` gives each an input for it.
TO_GATES = (
    "proc; flatten; memory_collect; memory_map; opt_clean; async2sync; chformal -lower; setundef -undriven -anyseq; "
    "techmap; setundef -anyseq; dffunmap; aigmap; opt_clean; delete -output; write_aiger -zinit -I -B proof.aig"
)


@dataclass(frozen=True)
class Proof:
    harness: str
    block: Callable
    bugs: list[tuple[type, str, str, str]]
    """The class and method to spoil, a piece of its source, and what takes the place of that."""
    parameters: dict[str, int] = field(default_factory=dict)
    depth: int | None = None
    """Cycles to search, where induction does not close."""
    full: bool = False

    def verdict(self, folder):
        (folder / "dut.v").write_text(to_verilog(self.block(), "dut"))
        for source in Path(__file__).parent.glob("*.sv"):
            (folder / source.name).write_text(source.read_text())
        chosen = "".join(f" -chparam {name} {value}" for name, value in self.parameters.items())
        read = f"read_verilog dut.v; read_verilog -defer -formal -sv blocks.sv axi.sv; hierarchy -top {self.harness}"
        yosys = require("yosys")
        yosys.run("-q", "-p", f"{read}{chosen}; {TO_GATES}", cwd=folder)
        engine = f"bmc3 -F {self.depth}" if self.depth else "pdr -T 120"
        log = yosys.run("-c", f"read proof.aig; fold; strash; {engine}", program="yosys-abc", cwd=folder)
        if "was asserted in frame" in log:
            return "fails"
        holds = rf"No output asserted in {self.depth} frames" if self.depth else "Property proved"
        return "holds" if re.search(holds, log) else log


def queue(block, depth, bugs, **options):
    return Proof("queue_proof", block, bugs, {"DEPTH": depth, "LATENCY": fifo_latency(depth)}, **options)


def splitter(word_bytes, max_burst, bugs):
    shape = PortShape(8 * word_bytes, 16, (1 << 14) - 1, 1)
    parameters = {"BYTES": word_bytes, "MAX_BURST": max_burst}
    return Proof("splitter_proof", lambda: Splitter(shape, max_burst), bugs, parameters, full=word_bytes < 64)


def master(lut_ram=False):
    shape = PortShape(16, 16, 15, 1, lut_ram)
    return Master(shape, shape, 16, AxiOptions(max_burst=4))


def registers(design, *more):
    return RegisterMap.of(replace(design, registers=(Register("size", 3, 200, 8, ""), *more), probes=()))


def bug(block, old, new, method="elaborate"):
    return block, method, old, new


LATE_FULL = bug(Fifo, "level != words - 1", "level != words")
PROOFS = {
    "stage": queue(lambda: Stage(2), 1, [bug(Stage, "self.o.ready | ~self.o.valid", "1")], full=True),
    "skid": queue(
        lambda: Skid(2), 2, [bug(Skid, "Mux(spare_empty, self.i.payload, spare)", "self.i.payload")]
    ),
    "fifo_3": queue(lambda: Fifo(2, 3), 3, [LATE_FULL]),
    "fifo_4": queue(lambda: Fifo(2, 4), 4, [bug(Fifo, "push | (level != 1)", "level != 1")], full=True),
    "fifo_9": queue(lambda: Fifo(2, 9), 9, [LATE_FULL], full=True),
    "lut_fifo": Proof(
        "queue_proof",
        lambda: LutFifo(2, 4),
        [bug(LutFifo, "pop | (next_tail != head)", "1"), bug(LutFifo, "push | (next_head != tail)", "push")],
        {"DEPTH": 4, "LATENCY": 1},
        full=True,
    ),
    "fork": Proof("fork_proof", lambda: Fork(2, 3), [bug(Fork, " & ~taken[way]", "")], full=True),
    "join": Proof(
        "join_proof", lambda: Join([2, 2]), [bug(Join, "fired(self.o)", "self.o.ready")], full=True
    ),
    "pack": Proof(
        "pack_proof", lambda: Pack(2, 3), [bug(Pack, "place <= number", "place == number")], full=True
    ),
    "unpack": Proof(
        "unpack_proof", lambda: Unpack(2, 3), [bug(Unpack, "fired(self.o)", "self.o.ready")], full=True
    ),
    "handover": Proof(
        "handover_proof",
        lambda: Handover(2),
        [bug(Handover, "next_full != self.slots", "full != self.slots")],
        {"ROWS": 1},
        full=True,
    ),
    "handover_by_rows": Proof(
        "handover_proof", lambda: Handover(2, rows=3), [bug(Handover, "written > row + 1", "written > row")]
    ),
    "bursts_of_64_bytes": splitter(64, 256, [bug(Splitter, "PAGE_BYTES //", "8192 //", "__init__")]),
    "bursts_of_8_bytes": splitter(
        8, 256, [bug(Splitter, "last_beat - beat, ~beat", "last_beat - beat, 255")]
    ),
    "master": Proof(
        "master_proof",
        master,
        [
            bug(Master, "skid.o.ready.eq(axi.wready)", "skid.o.ready.eq(1)", "_write_data"),
            bug(Splitter, "m.Elif(self.burst.ready)", "m.Else()"),
            bug(Splitter, "empty & (outstanding == 0)", "empty"),
        ],
        full=True,
    ),
    "master_in_lut_ram": Proof(
        "master_proof",
        lambda: master(True),
        [bug(Splitter, "empty & (outstanding == 0)", "empty")],
        depth=14,
        full=True,
    ),
    "master_wlast": Proof(
        "master_proof",
        master,
        [bug(Master, "sent == note.len", "(sent == note.len) | ends", "_write_data")],
        {"WLAST": 1},
        depth=14,
        full=True,
    ),
    "job_control": Proof(
        "control_proof",
        lambda: JobControl(registers(copy_design())),
        [
            bug(JobControl, "wdata[0] & ~busy", "wdata[0]"),
            bug(JobControl, "settable, ~busy", "settable, Const(1)"),
            bug(LitePort, " & ~bus.bvalid", "", "finish"),
        ],
        full=True,
    ),
    "job_control_in_ram": Proof(
        "control_proof",
        lambda: JobControl(registers(copy_design(), Register("far", 0, 2**60, 0, "")), lut_ram=True),
        [
            bug(JobControl, "take=idle, about", "take=Const(1), about"),
            bug(JobControl, "about_to_take=ending", "about_to_take=Const(0)"),
        ],
        {"HOLDS": 1},
        full=True,
    ),
    "stream_control": Proof(
        "control_proof",
        lambda: StreamControl(registers(adder_design(register=True))),
        [bug(StreamControl, "due & legal", "due")],
        {"JOBS": 0},
        full=True,
    ),
}


def marks(proof):
    return [pytest.mark.full] * proof.full


@pytest.mark.parametrize("proof", [pytest.param(p, id=name, marks=marks(p)) for name, p in PROOFS.items()])
def test_the_proof_holds(proof, tmp_path):
    assert proof.verdict(tmp_path) == "holds"


@pytest.mark.parametrize(
    ("proof", "planted"),
    [
        pytest.param(p, planted, id=f"{name}-{number}", marks=marks(p))
        for name, p in PROOFS.items()
        for number, planted in enumerate(p.bugs)
    ],
)
def test_the_proof_fails_on_a_planted_bug(proof, planted, tmp_path, monkeypatch):
    plant(monkeypatch, *planted)
    assert proof.verdict(tmp_path) == "fails"
