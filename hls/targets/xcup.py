"""AMD UltraScale+. The delays are estimates."""

from tilewright.hls.targets.record import Area, RamCell, Target, block_ram

COSTS = {
    "LUT[1-6]|INV|SRLC?(16|32)E?|RAM(16|32|64)X1S": Area(luts=1),
    "RAM(16|32|64)X1D|RAM128X1S": Area(luts=2),
    "RAM(32|64)M|RAM128X1D|RAM256X1S": Area(luts=4),
    "RAM32M16|RAM64M8|RAM256X1D|RAM512X1S|RAM32X16DR8|RAM64X8SW": Area(luts=8),
    "FD[RSCP]E(_1)?|LD[CP]E": Area(ffs=1),
    "DSP48E[12]": Area(dsps=1),
    "RAMB18E[12]": Area(brams=0.5),
    "RAMB36E[12]": Area(brams=1),
}
BLOCK_RAMS = (block_ram(0.5, 1 << 14, 32, 129), block_ram(1, 1 << 15, 64, 257))

TARGET = Target(
    name="xcup",
    clock_mhz=250.0,
    synthesis="synth_xilinx -family xcup -flatten -noiopad -noclkbuf",
    costs=COSTS,
    memory_cells="RAM",
    rams=(RamCell(Area(luts=8), ((32, 14), (64, 7)), 16), *BLOCK_RAMS),
    vivado_part="xczu3eg-sbva484-1-e",
    packed_spacing=18,
    register=0.45,
    lut=0.45,
    lut_inputs=6,
    carry=0.7,
    carry_bit=0.008,
    multiplier=2.9,
    multiplier_stage=1.2,
    multiplier_shape=(27, 18),
    adders_in_dsp=True,
    prefers_dsp=True,
    ram=1.1,
    counters=True,
    shift_register=129,
    copies_drivers=True,
)
