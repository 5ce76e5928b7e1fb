"""The tutorial's FIR, as a design to route."""

from tilewright.hls import Signed, cast, const, delay, kernel

SAMPLE = Signed(16, 15)
TAPS = const([-0.02, 0.0, 0.14, 0.38, 0.38, 0.14, 0.0, -0.02], SAMPLE)


@kernel
def fir(x: SAMPLE) -> SAMPLE:
    total = TAPS @ [delay(x, k) for k in range(8)]
    return cast(total, SAMPLE, rounding="half_up", overflow="saturate")
