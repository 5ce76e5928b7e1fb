"""AMD 7 series, whose cells count as those of UltraScale+."""

from tilewright.hls.targets.record import Area, RamCell, Target
from tilewright.hls.targets.xcup import BLOCK_RAMS, COSTS

LOGIC = {
    "register": 0.303,
    "lut": 0.642,
    "carry": 0.872,
    "carry_bit": 0.0285,
    "multiplier": 2.97,
    "multiplier_stage": 1.416,
    "ram": 2.454,
}
"""From Yosys's timing models, by `make bench ARGS=xc7`."""
WIRE = 0.45
"""An estimate for the wire that leads to a cell. A DSP block lies twice as far away."""

TARGET = Target(
    name="xc7",
    clock_mhz=150.0,
    synthesis="synth_xilinx -family xc7 -flatten -noiopad -noclkbuf",
    costs=COSTS,
    memory_cells="RAM",
    rams=(RamCell(Area(luts=4), ((32, 6), (64, 3)), 8), *BLOCK_RAMS),
    timing_models="+/xilinx/cells_sim.v",
    vivado_part="xc7z020clg400-1",
    packed_spacing=16,
    register=LOGIC["register"] + WIRE,
    lut=LOGIC["lut"] + WIRE,
    lut_inputs=6,
    carry=LOGIC["carry"] + WIRE,
    carry_bit=LOGIC["carry_bit"],
    multiplier=LOGIC["multiplier"] + 2 * WIRE,
    multiplier_stage=LOGIC["multiplier_stage"] + 2 * WIRE,
    multiplier_shape=(25, 18),
    adders_in_dsp=True,
    post_adder=True,
    prefers_dsp=True,
    ram=LOGIC["ram"] + WIRE,
    counters=True,
    shift_register=129,
    copies_drivers=True,
)
