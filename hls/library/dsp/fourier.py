"""A streaming FFT: radix 2^2, decimation in frequency, with a delay-feedback line in each lane.

Stage by stage, a butterfly joins the samples whose indices differ in one bit, from the highest down. Where that bit
counts beats, one of the two waits in a delay line; where it counts lanes, both are at hand. Each pair of stages is
followed by a twiddle factor and one rounding, so the results are the same for any number of lanes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilewright.hls import (
    Complex,
    ComplexValue,
    Signed,
    Stream,
    Unsigned,
    cast,
    const,
    delay,
    gather,
    is_live,
    kernel,
    lookup,
    pingpong,
    scatter,
    select,
    state,
    update,
)
from tilewright.hls.kernel import Array, Flag, Value
from tilewright.hls.library.checks import need_fixed, need_stream, one_of, power_of_two, whole
from tilewright.hls.library.dsp.circle import on_circle
from tilewright.hls.values.expr import Expr
from tilewright.hls.values.source import mistake
from tilewright.hls.values.symbolic import SignalLike
from tilewright.hls.values.typed_register import TypedRegister
from tilewright.hls.values.types import Type

Bit = Value | bool
"""A flag, or a constant where every token has the same."""
MOST_POINTS, MOST_LANES = 1 << 16, 16
TWIDDLE = Signed(18, 16)
LONGEST_TABLE = 1024
"""A lane that needs more twiddle factors than this works them out from an eighth of the circle."""
LEAST_BITS = 8
"""However large the shift, a word inside keeps so many bits."""


def fft(
    x: Stream,
    n: int,
    *,
    log2_n: Expr | None = None,
    inverse: bool | Expr | TypedRegister = False,
    order: str = "natural",
    shift: int = 0,
    out_bits: int | None = None,
    guard_bits: int = 1,
    scaling: Sequence[int] | None = None,
) -> Any:
    """The transform of each `n` samples of `x`, over `2**shift`, in `natural` or `bit_reversed` order.

    Words grow so that nothing overflows inside, and keep `guard_bits` more than the output needs. That has the
    fraction bits of `x`, and saturates at `out_bits`, which by default it never reaches.

    With `scaling`, words keep `out_bits` (by default those of `x`), and each pair of stages shifts right by its entry.
    The result is then two streams: the bins, and a flag for each that an overflow has reached.

    `inverse` may be a register. With the `Register` `log2_n`, a transform has 2 to that power of points, up to `n`.
    """
    framing, sample = need_stream("fft", x, channels=False), need_fixed("fft", x)
    stages = power_of_two("fft", "n", n, 2, MOST_POINTS).bit_length() - 1
    lanes = power_of_two("fft", "lanes", framing.lanes, 1, min(n, MOST_LANES))
    one_of("order", order, ("natural", "bit_reversed"))
    shift, guard_bits = whole("fft", "shift", shift, 0, 64), whole("fft", "guard_bits", guard_bits, 0, 16)
    sample = Signed(sample.width + (not sample.signed), sample.frac)
    if scaling is not None and (shift or np.shape(scaling) != ((stages + 1) // 2,)):
        raise mistake(
            f"A scaling schedule for {n} points has {(stages + 1) // 2} shifts, one for each two stages, and "
            "no shift=.",
            f"Give one such as scaling={[2] * (stages // 2) + [1] * (stages % 2)}.",
        )
    shifts = None if scaling is None else [whole("fft", "a scaling shift", each, 0, 8) for each in scaling]
    enough = sample.width if shifts else max(sample.width + stages + 1 - shift, 2)
    result = Signed(whole("fft", "out_bits", enough if out_bits is None else out_bits, 2, 64), sample.frac)
    if log2_n is not None and not (
        isinstance(log2_n, Expr) and 2 <= log2_n.low <= log2_n.high == stages and lanes == 1
    ):
        raise mistake(
            f"fft() takes a size at run time on one lane, from 4 points up to n = {n}.",
            f'Give log2_n=Register("log2_n", {max(stages - 4, 2)}, {stages}, {stages}).',
        )
    skipped = None if log2_n is None else stages - log2_n
    plan, beats = _FftPlan(stages, lanes, sample, result, shift, guard_bits, shifts, log2_n), n // lanes
    inverse = inverse != 0

    @kernel(lag=beats - 1, block=beats, halvings=skipped)
    def butterflies(samples: Array) -> SignalLike:
        # Swapping the parts on both sides turns the transform into its inverse.
        bins, flags = plan.transform([_swapped(sample, inverse) for sample in samples])
        bins = [cast(_swapped(each, inverse), result) for each in bins]
        return (bins, flags) if shifts else bins

    def in_order(beat: Stream) -> Stream:
        tokens = scatter(beat, lanes=lanes)
        axes = tuple(range(stages))[::-1]
        return pingpong(tokens, (2,) * stages, axes=axes, skipped=skipped) if order == "natural" else tokens

    given = butterflies(gather(x, lanes))
    return tuple(map(in_order, given)) if shifts else in_order(given)


def _swapped(z: ComplexValue, swap: Any) -> ComplexValue:
    if isinstance(swap, Expr):
        return select(swap, _swapped(z, True), _swapped(z, False))
    return ComplexValue(z.imag, z.real) if swap else ComplexValue(z.real, z.imag)


@dataclass
class _Wave:
    """What one stage hands to the next in a firing."""

    words: list[ComplexValue]
    flags: Sequence[Bit]
    """For each lane, whether an overflow has reached it."""
    type: Type
    live: Value
    beat: Value
    """The number of this beat within its transform, or 0 between transforms."""
    negated: tuple[int, ...] = ()
    """The index bits that, where set, have left the words with the wrong sign."""


@dataclass(frozen=True)
class _FftPlan:
    stages: int
    lanes: int
    sample: Type
    result: Type
    shift: int
    guard_bits: int
    scaling: list[int] | None
    log2_n: Expr | None
    """At run time, the stages across this bit of the index and above only pass their words on."""

    @property
    def last_beat(self) -> Any:
        return self.beats - 1 if self.log2_n is None else (1 << self.log2_n) - 1

    @property
    def lane_bits(self) -> int:
        return self.lanes.bit_length() - 1

    @property
    def beats(self) -> int:
        return (1 << self.stages) // self.lanes

    def transform(self, samples: list[ComplexValue]) -> tuple[list[ComplexValue], Sequence[Bit]]:
        """The bins in bit-reversed order, `beats - 1` firings late, and their overflow flags."""
        live = is_live()
        wave = _Wave(samples, [False] * self.lanes, self.sample, live, self._counter(live))
        for number, top in enumerate(range(self.stages, 0, -2)):
            wave = self._stage(wave, top - 1, twiddled=top > 2)
            if top > 1:
                wave = self._stage(self._quarter_turn(wave, top), top - 2, twiddled=top > 2)
            products = (
                [self._twiddled(wave, lane, top) for lane in range(self.lanes)] if top > 2 else wave.words
            )
            wave = self._rounded(wave, products, number, max(top - 2, 0))
        return wave.words, wave.flags

    def _counter(self, counting: Value) -> Any:
        if self.beats == 1:
            return 0
        beat = state(Unsigned(self.stages - self.lane_bits))
        following = (beat + counting).bits(0, self.stages - self.lane_bits)
        update(beat, following if self.log2_n is None else following & self.last_beat)
        return beat

    def _bit(self, wave: _Wave, lane: int, bit: int) -> Bit:
        """One bit of the index of the word in `lane`."""
        place = bit - self.lane_bits
        return bool(lane >> bit & 1) if place < 0 else wave.beat.bits(place, place + 1)

    def _stage(self, wave: _Wave, bit: int, *, twiddled: bool) -> _Wave:
        """The butterflies across `bit` of the index: the sum goes where it is 0, and the difference where it is 1."""
        wider = replace(wave.type, width=wave.type.width + 1)
        if bit < self.lane_bits:
            pairs = [(lane & ~(1 << bit), lane | 1 << bit, lane >> bit & 1) for lane in range(self.lanes)]
            words = [wave.words[a] + (1 - 2 * high) * wave.words[b] for a, b, high in pairs]
            return replace(
                wave, words=words, flags=[wave.flags[a] | wave.flags[b] for a, b, _ in pairs], type=wider
            )

        span, second = 1 << bit - self.lane_bits, self._bit(wave, 0, bit)
        # Gating an operand takes half the LUTs of choosing a result, but leaves the difference negated, which only a
        # twiddle factor undoes for free. Across many lanes, the gate's signal would also come too late for the adders.
        gated = twiddled and self.lanes < 4
        skips = self.log2_n is not None and bit >= self.log2_n.low
        idle: Any = self.log2_n <= bit if self.log2_n is not None and skips else False
        words, flags = [], []
        for new, flag in zip(wave.words, wave.flags, strict=True):
            line = state(Complex[wider])
            old = delay(line, span - 1)
            update(
                line, cast(new - select(second, old, 0) if gated else select(second, old - new, new), wider)
            )
            if skips:
                words.append(cast(select(idle, 0, old) + select(second | idle, new, 0), wider))
            else:
                words.append(
                    cast(
                        old + select(second, new, 0) if self.lanes < 4 else select(second, old + new, old),
                        wider,
                    )
                )
            if flag is not False:
                flag_line = state(Unsigned(1))
                old_flag = delay(flag_line, span - 1)
                update(flag_line, flag | (second & old_flag))
                flag = select(idle, flag, old_flag | (second & flag))
            flags.append(flag)

        live = state(Unsigned(1))
        gives = select(idle, wave.live, live)
        beat = self._counter(gives)
        begins = select(idle, False, wave.live & (wave.beat == span - 1))
        update(live, select(beat == self.last_beat, begins, live | begins))
        return _Wave(words, flags, wider, gives, beat, (*wave.negated, bit) if gated else wave.negated)

    def _quarter_turn(self, wave: _Wave, top: int) -> _Wave:
        """The twiddle factor between the two stages of a pair, which is 1 or -j."""
        words = []
        for lane, word in enumerate(wave.words):
            turns = self._bit(wave, lane, top - 1) & self._bit(wave, lane, top - 2)
            words.append(cast(select(turns, ComplexValue(word.imag, -word.real), word), wave.type))
        return replace(wave, words=words)

    def _twiddled(self, wave: _Wave, lane: int, top: int) -> ComplexValue:
        """The word in `lane` times its twiddle factor, after the pair of stages across the two bits below `top`."""
        size, word = 1 << top, wave.words[lane]
        index = np.arange(lane % size, size, self.lanes)
        turns = index % (size // 4) * ((index >> top - 1) + (index >> top - 3 & 2))
        turns += size // 2 * sum(index >> bit & 1 for bit in wave.negated)
        if len(index) > LONGEST_TABLE:
            factor = on_circle(-self._turns(wave, lane, top), top, TWIDDLE)
        else:
            table = const(np.exp(-2j * np.pi * turns / size), TWIDDLE)
            if len(index) <= 2:
                return select(
                    len(index) > 1 and self._bit(wave, lane, top - 1), word * table[-1], word * table[0]
                )
            factor = lookup(table, wave.beat.bits(0, top - self.lane_bits))
        if wave.type.width <= TWIDDLE.width:
            return word * factor
        # This takes three products instead of four. For narrower words the sum would outgrow the port of a DSP block.
        shared = (word.real + word.imag) * factor.real
        total, difference = (cast(factor.imag + sign * factor.real, TWIDDLE) for sign in (1, -1))
        return ComplexValue(shared - word.imag * total, shared + word.real * difference)

    def _turns(self, wave: _Wave, lane: int, top: int) -> Value:
        """Computes in logic the twiddle exponent that `_twiddled` otherwise tabulates."""
        rest = wave.beat.bits(0, top - 2 - self.lane_bits) * self.lanes + lane
        first, second = self._bit(wave, lane, top - 1), self._bit(wave, lane, top - 2)
        flipped = first ^ second if wave.negated else 0
        return select(first, rest, 0) + select(second, 2 * rest, 0) + (flipped << top - 1)

    def _rounded(self, wave: _Wave, products: list[ComplexValue], number: int, left: int) -> _Wave:
        """Rounds the results of pair `number` of stages, its only loss of bits. `left` more stages follow it."""
        rounding = "half_even" if left else "half_up"
        if self.scaling:
            wide = replace(self.result, width=max(wave.type.width + 2, self.result.width))
            exact = [cast(product >> self.scaling[number], wide, rounding) for product in products]
            flags = [_overflows(z, self.result) | flag for z, flag in zip(exact, wave.flags, strict=True)]
            words = [cast(z, self.result, overflow="saturate") for z in exact]
            return replace(wave, words=words, flags=flags, type=self.result, negated=())
        if not left:
            return replace(
                wave, words=[cast(z >> self.shift, self.result, rounding, "saturate") for z in products]
            )
        # Noise doubles every two stages, as the signal does. A turn may need one more bit than the sums, once.
        grown = self.sample.width + self.stages - left + 1
        dropped = min(self.shift - (left + 1) // 2 - self.guard_bits, grown - LEAST_BITS)
        inner = Signed(grown - dropped, self.sample.frac - dropped)
        return replace(wave, words=[cast(z, inner, rounding) for z in products], type=inner, negated=())


def _overflows(z: ComplexValue, type: Type) -> Flag:
    real, imag = ((part.raw < type.low) | (part.raw > type.high) for part in (z.real, z.imag))
    return real | imag
