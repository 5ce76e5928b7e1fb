"""Standard cells. The delays are estimates for a 0.18 um library, and `synth --liberty` measures the real ones."""

from tilewright.hls.targets.record import Target

TARGET = Target(
    name="asic",
    clock_mhz=100.0,
    synthesis="synth -flatten -booth -noabc",
    costs={},
    memory_cells=r"_ram_\d+x\d+",
    standard_cells=True,
    register=1.2,
    lut=0.45,
    lut_inputs=4,
    carry=1.0,
    carry_bit=0.025,
    multiplier=3.6,
    multiplier_stage=None,
    multiplier_shape=(18, 18),
    prefers_dsp=False,
    ram=2.0,
    counters=False,
    shift_register=32,
    copies_drivers=True,
)
