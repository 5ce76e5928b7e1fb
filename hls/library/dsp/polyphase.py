"""FIR filters, with polyphase interpolation and decimation."""

import math
from typing import Any

import numpy as np

from tilewright.hls import Signed, Stream, cast, const, delay, gather, kernel, scatter
from tilewright.hls.library.checks import need_stream, whole
from tilewright.hls.nodes.blocks import blockwise
from tilewright.hls.values.source import mistake
from tilewright.hls.values.symbolic import SignalLike, Symbolic
from tilewright.hls.values.types import Type

MOST_TAPS, MOST_FACTOR = 4096, 1024
TAP_BITS = 18


def fir(
    x: Stream,
    taps: SignalLike,
    *,
    up: int = 1,
    down: int = 1,
    tap_type: Type | None = None,
    into: Type | None = None,
    ii: int = 1,
) -> Stream:
    """`scipy.signal.upfirdn(taps, x, up, down)` without its tail: `up` outputs for each `down` inputs.

    `taps` is a list of numbers, real or complex, or an array `register`. Floats are rounded to `tap_type`: by default
    18 bits, as fine as the largest allows. The output is exact, or with `into`, rounded half up and saturated to that
    type. `ii` is the fewest cycles from one beat of `x` to the next: a slower input lets products share multipliers.
    """
    lanes = (framing := need_stream("fir", x)).lanes
    up, down = whole("fir", "up", up, 1, MOST_FACTOR), whole("fir", "down", down, 1, MOST_FACTOR)
    weights = _weights(taps, tap_type, x.type)
    # If `up` and `down` share a factor n, only every nth tap is used.
    common = math.gcd(up, down)
    weights, up, down = weights[::common], up // common, down // common
    taken, out_lanes = block_size(up, down, lanes)
    given, at_once = taken // down * up, max(lanes // taken, 1)
    cycles = max(whole("fir", "ii", ii, 1, 4096) * taken * at_once // lanes, given * at_once // out_lanes)

    in_blocks = framing.channels == 1 and taken > 1

    def polyphase(block: Any) -> SignalLike:
        samples = [block] if taken == 1 else block
        outputs = []
        for number in range(given):
            newest, first = divmod(number * down, up)
            places = (divmod(newest - age, taken) for age in range(len(weights)))
            terms = zip(list(weights)[first::up], places, strict=False)
            total = sum(
                (tap * delay(samples[index], -blocks) for tap, (blocks, index) in terms), 0 * samples[0]
            )
            outputs.append(cast(total, into, "half_up", "saturate") if into else total)
        return outputs if given > 1 or in_blocks else outputs[0]

    filtered = kernel(ii=cycles if cycles > 1 else None)(polyphase)
    if in_blocks:
        return blockwise(x, filtered, taken, [number * down // up for number in range(given)], out_lanes)
    y = filtered(gather(x, taken) if taken > 1 else x)
    return scatter(y, lanes=out_lanes) if given > 1 else y


def block_size(up: int, down: int, lanes: int) -> tuple[int, int]:
    """The inputs that the filter takes at a time, and the lanes of its output. The factors have none in common."""
    taken = down if lanes % down == 0 else math.lcm(down, lanes)
    beat = max(taken, lanes) // down * up
    if up >= down:
        return taken * (lanes // math.gcd(beat, lanes) * max(lanes // taken, 1) if beat % lanes else 1), lanes
    cycles = max(taken // lanes, 1)
    if taken // down * up == 1:
        return taken, beat
    return taken, next(n for n in range(1, beat + 1) if beat % n == 0 and beat // n <= cycles)


def _weights(taps: Any, tap_type: Type | None, sample: Type) -> Any:
    """The taps, as values that a kernel can multiply by."""
    shape = taps.type.dims if hasattr(taps, "type") else np.shape(taps)
    if len(shape) != 1 or not 1 <= shape[0] <= MOST_TAPS:
        raise mistake(
            f"fir() needs a row of 1 to {MOST_TAPS:,} taps, and these have the shape {shape}.",
            "Give a list such as [1, 2, 1], or an array register.",
        )
    if isinstance(taps, Symbolic) or (values := np.asarray(taps)).dtype.kind == "O":
        return taps
    if sample.is_float:
        return const(values, sample.scalar)
    if values.dtype.kind in "iu":
        return values.tolist()
    if values.dtype.kind not in "fc" or not np.isfinite(values).all():
        raise mistake("fir() needs taps that are finite numbers.", "Give a list such as [0.25, 0.5, 0.25].")
    return const(values, tap_type or finest(values, TAP_BITS))


def finest(values: np.ndarray, bits: int) -> Type:
    """The signed type of `bits` that holds the parts of all `values`, once rounded, with the most fraction bits."""
    peak = float(max(np.abs(values.real).max(), np.abs(values.imag).max())) or 1.0
    return Signed(bits, bits - 2 - math.floor(math.log2(peak * (1 + 2.0 ** (1 - bits)))))
