"""The measurements behind the manual's figures. docs/benchmarks.md has the method."""

GROUPS = (
    *("gemm", "farrow", "farrow_taps", "dft", "fft", "dsp", "vision", "rtl", "conv", "examples", "floats"),
    *("procedures", "transforms", "budget", "budget_area", "budget_peers", "language"),
    *("networks", "large_networks", "onnx_models", "unrolled"),
    *("soc", "litex", "boards", "asic", "xc7", "held_out", "timing", "calibrate"),
    # These measure seconds, so nothing else should run beside them.
    *("times", "limits"),
)
