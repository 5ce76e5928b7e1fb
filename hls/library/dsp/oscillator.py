"""A numerically controlled oscillator, and the mixer that it drives."""

import math
import numbers
from collections.abc import Sequence

from tilewright.hls import Signed, Stream, Unsigned, cast, kernel, select, state, update
from tilewright.hls.kernel import Array, ComplexValue, Token, Value
from tilewright.hls.library.checks import need_fixed, need_stream, whole
from tilewright.hls.library.dsp.circle import on_circle
from tilewright.hls.nodes.blocks import blockwise
from tilewright.hls.values.source import mistake
from tilewright.hls.values.symbolic import SignalLike
from tilewright.hls.values.types import Type

PHASE_BITS = 32


@kernel
def phasor(turns: Value, bits: int = 16, table_bits: int = 12) -> ComplexValue:
    """`exp(2 pi j turns)` as a `Complex[Signed(bits, bits - 1)]`, one step short of full scale.

    The angle is rounded down to `table_bits`, so it is up to `2**-table_bits` of a turn behind.
    """
    bits, table_bits = whole("phasor", "bits", bits, 2, 32), whole("phasor", "table_bits", table_bits, 4, 18)
    index = cast(turns, Signed(max(turns.type.width - turns.type.frac, 0) + table_bits + 1, table_bits)).raw
    type = Signed(bits, bits - 1)
    return cast(on_circle(index, table_bits, type, 1 - 2.0 ** (1 - bits)), type)


def nco(x: Stream, step: SignalLike, *, bits: int = 16, table_bits: int = 12) -> Stream:
    """A `phasor` for each token of `x`. It starts at 1, and then turns by `step` for each token of a channel.

    `step` is a number of turns, or a register or a stream. If either has fraction bits it counts turns, and otherwise
    `2**-32` of a turn.
    """
    framing = need_stream("nco", x)
    if isinstance(step, numbers.Real):
        if not -1 < float(step) < 1:
            raise mistake(
                f"nco() cannot turn by {step} for each sample.", "Give the frequency over the sample rate."
            )
        step = round(math.ldexp(float(step), PHASE_BITS))
    # One signal in several lanes takes that many steps in a clock.
    lanes = framing.lanes if framing.channels == 1 else 1

    def points(phases: Sequence[Value]) -> list[ComplexValue]:
        return [phasor(phase.bits(0, PHASE_BITS) / 2**PHASE_BITS, bits, table_bits) for phase in phases]

    @kernel
    def oscillator(pace: Array, steps: Value) -> ComplexValue | list[ComplexValue]:
        start = state(Unsigned(PHASE_BITS))
        if lanes == 1:
            update(start, (start + _word(steps)).bits(0, PHASE_BITS))
            return points([start])[0]
        # The lanes past the end of a packet hold zeros in `pace`, and do not move the phase.
        if isinstance(step, Stream):
            turns = [sum(map(_word, pace[:count])) for count in range(lanes + 1)]
            onward = turns[-1]
        else:
            turns, onward = [count * _word(steps) for count in range(lanes + 1)], _word(steps)
            for live, turn in zip(pace[1:], turns[2:], strict=True):
                onward = select(live != 0, turn, onward)
        update(start, (start + onward).bits(0, PHASE_BITS))
        return points([start + turn for turn in turns[:-1]])

    if lanes == 1:
        return oscillator(x, step)
    pace, steps = (_paced(x, step), 0) if isinstance(step, Stream) else (_paced(x, 1), step)
    return blockwise(pace, lambda block: oscillator(block, steps), lanes, range(lanes), lanes, afresh=True)


@kernel
def _paced(x: Token, value: Value) -> Value:
    return value


def _word(step: Value) -> Value:
    if isinstance(step, int) or not step.type.frac:
        return step
    return cast(step, Signed(max(step.type.width - step.type.frac, 0) + PHASE_BITS + 1, PHASE_BITS)).raw


def mixer(
    x: Stream, step: SignalLike, *, into: Type | None = None, bits: int = 16, table_bits: int = 12
) -> Stream:
    """`x` times `nco(x, step)`, which moves it up by `step`. It is rounded half up to `into`, and saturated.

    By default that has one whole bit more than `x`, which a turned corner of its range needs.
    """
    need_stream("mixer", x)
    sample = need_fixed("mixer", x)
    type = into or Signed(sample.width + 1 + (not sample.signed), sample.frac)

    @kernel
    def mix(x: Token, carrier: ComplexValue) -> Token:
        return cast(x * carrier, type, "half_up", "saturate")

    return mix(x, nco(x, step, bits=bits, table_bits=table_bits))
