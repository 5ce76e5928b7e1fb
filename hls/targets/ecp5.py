"""Lattice ECP5. The delays follow `make bench ARGS=calibrate`."""

from tilewright.hls.targets.record import Area, Fabric, Part, RamCell, Target, block_ram

_PARTS = ("12k", "25k", "45k", "85k", "um-25k", "um-45k", "um-85k", "um5g-25k", "um5g-45k", "um5g-85k")

TARGET = Target(
    name="ecp5",
    clock_mhz=100.0,
    synthesis="synth_ecp5",
    costs={
        "LUT4": Area(luts=1),
        "CCU2C": Area(luts=2),
        "TRELLIS_DPR16X4": Area(luts=6),
        "TRELLIS_FF": Area(ffs=1),
        "MULT18X18D": Area(dsps=1),
        "DP16KD|PDPW16KD": Area(brams=1),
    },
    memory_cells="RAM|DPR16|16KD",
    rams=(RamCell(Area(luts=6), ((16, 4),), 4), block_ram(1, 1 << 14, 32, 128)),
    fabric=Fabric(
        parts={
            name: Part((f"--{name}", "--package", "CABGA381"), (8,) if name.startswith("um5g") else (6, 7, 8))
            for name in _PARTS
        },
        default_part="85k",
        resources={
            "TRELLIS_COMB": "LUTs",
            "TRELLIS_FF": "flip-flops",
            "TRELLIS_RAMW": "distributed RAMs",
            "MULT18X18D": "DSP multipliers",
            "DP16KD": "block RAMs",
        },
        made_up="_(LUT4|CCU2C|PFUMX|L6MUX21|MULT18X18D|DP16KD|TRELLIS)_.*",
        packed=r"\$(CCU2_|DPRAM_|RAMW_)\w*$",
    ),
    register=1.0,
    lut=1.25,
    lut_inputs=4,
    carry=1.8,
    carry_bit=0.03,
    multiplier=4.85,
    multiplier_stage=None,
    multiplier_shape=(18, 18),
    prefers_dsp=True,
    ram=5.2,
    counters=False,
    shift_register=8,
    delay_lines=range(8, 18),
    shares_reset=True,
    chains_below_mhz=120.0,
)
