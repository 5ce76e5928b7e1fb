"""Lattice iCE40. The delays of logic follow `make bench ARGS=calibrate`, and the others are estimates."""

from tilewright.hls.targets.record import Area, Fabric, Part, RamCell, Target

_PACKAGES = {
    "lp384": "qn32",
    "lp1k": "cm81",
    "lp4k": "cm225",
    "lp8k": "cm225",
    "hx1k": "tq144",
    "hx4k": "tq144",
    "hx8k": "ct256",
    "up3k": "sg48",
    "up5k": "sg48",
    "u4k": "sg48",
}


def _part(name: str, package: str) -> Part:
    has_multipliers = name.startswith("u")
    arguments = (f"--{name}", "--package", package, "--pcf-allow-unconstrained")
    return Part(arguments, synthesis=None if has_multipliers else "synth_ice40")


TARGET = Target(
    name="ice40",
    clock_mhz=40.0,
    synthesis="synth_ice40 -dsp",
    costs={
        "SB_LUT4": Area(luts=1),
        "SB_DFF.*": Area(ffs=1),
        "SB_MAC16": Area(dsps=1),
        "SB_RAM40_4K.*": Area(brams=1),
    },
    memory_cells="RAM",
    rams=(RamCell(Area(brams=1), ((2048, 2), (1024, 4), (512, 8), (256, 16)), 64),),
    fabric=Fabric(
        parts={name: _part(name, package) for name, package in _PACKAGES.items()},
        default_part="up5k",
        resources={
            "ICESTORM_LC": "logic cells",
            "ICESTORM_DSP": "DSP multipliers",
            "ICESTORM_RAM": "block RAMs",
        },
        made_up="_SB_.*",
        packed=r"\$CARRY\w*$|_(DFF)?LC$|_RAM$|_DSP$",
        flop_types=("SB_DFF",),
        merged_names=("_LC",),
    ),
    register=4.3,
    lut=3.2,
    lut_inputs=4,
    carry=2.4,
    carry_bit=0.33,
    multiplier=12.0,
    multiplier_stage=None,
    multiplier_shape=(16, 16),
    prefers_dsp=False,
    ram=3.0,
    counters=False,
    shift_register=8,
)
