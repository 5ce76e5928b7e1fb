"""Cascaded integrator-comb filters, which change the rate by a large factor with no multiplier."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright.hls import (
    ComplexValue,
    Stream,
    Unsigned,
    cast,
    delay,
    downsample,
    emit,
    kernel,
    reinterpret,
    select,
    state,
    update,
    upsample,
)
from tilewright.hls.kernel import Signal, Value
from tilewright.hls.library.checks import need_fixed, need_stream, whole
from tilewright.hls.library.dsp.polyphase import fir
from tilewright.hls.values.expr import Expr
from tilewright.hls.values.source import mistake
from tilewright.hls.values.symbolic import SignalLike
from tilewright.hls.values.types import Type


def cic(
    x: Stream,
    *,
    up: int | Expr = 1,
    down: int | Expr = 1,
    stages: int = 3,
    comb_delay: int = 1,
    into: Type | None = None,
) -> Stream:
    """`upfirdn(taps, x, up, down)`, where `taps` is `stages` boxcars of `comb_delay` times the factor, convolved.

    The words are exact. The binary point moves by the bits that they grow, so the gain is at most 1, and is 1 for a
    power of two. With `into`, they are rounded half up and saturated to that type.

    The factor may be a `Register`, on one lane and one channel. The binary point is then that of its largest value.
    """
    framing, sample = need_stream("cic", x), need_fixed("cic", x)
    rate = next((each for each in (up, down) if isinstance(each, Expr)), None)
    if rate is not None and (rate.low < 1 or framing.lanes > 1 or framing.channels > 1):
        raise mistake(
            "cic() takes a factor at run time from 1 up, on one lane and one channel.",
            'Give one such as down=Register("rate", 4, 64, 16).',
        )
    up, down = (
        whole("cic", name, each.high if isinstance(each, Expr) else each, 1, 1 << 16)
        for name, each in (("up", up), ("down", down))
    )
    stages, comb_delay = whole("cic", "stages", stages, 1, 8), whole("cic", "comb_delay", comb_delay, 1, 8)
    if (up > 1) == (down > 1):
        raise mistake(
            "cic() either interpolates or decimates.", "Give one of up and down, as in cic(x, down=16)."
        )
    growth = ((up * down * comb_delay) ** stages // up - 1).bit_length()
    exact, parts = replace(sample, width=sample.width + growth, frac=sample.frac + growth), 1 + x.type.complex
    width = exact.width

    @kernel
    def words(x: Signal) -> Sequence[Value]:
        return [part.raw for part in (x.real, x.imag)[:parts]]

    def integrate(words: Sequence[Value]) -> Sequence[Value]:
        # The totals overflow all the time. Modulo the output's range, the combs undo that.
        for _ in range(stages):
            totals = state(Unsigned(width)[parts])
            update(totals, words := [word.bits(0, width) for word in totals + words])
        return words

    def comb(words: Sequence[Value]) -> Sequence[Value]:
        for _ in range(stages):
            words = [word - delay(word, comb_delay) for word in words]
        return words

    def result(words: Sequence[Value]) -> Signal:
        values = [reinterpret(word, exact) for word in words]
        return cast(
            ComplexValue(*values) if x.type.complex else values[0], into or exact, "half_up", "saturate"
        )

    if framing.channels % framing.lanes:
        # An integrator cannot take several samples of one signal in a clock, but the same taps as a FIR can.
        taps = functools.reduce(np.convolve, [np.ones(up * down * comb_delay, object)] * stages)
        return kernel(result)(words(fir(x, taps, up=up, down=down)))

    @kernel
    def integrators(x: Any) -> SignalLike:
        return result(integrate(x)) if up > 1 else integrate(words(x))

    @kernel
    def combs(x: Any) -> SignalLike:
        return comb(words(x)) if up > 1 else result(comb(x))

    @kernel
    def paced(x: Any) -> object:
        turn = state(Unsigned((up * down - 1).bit_length()))
        ends = turn >= rate - 1  # type: ignore[operator]
        update(turn, select(ends, 0, turn + 1).bits(0, (up * down - 1).bit_length()))
        if up > 1:
            return emit(select(turn == 0, x, 0), hold=~ends, most=up)
        return emit(integrate(words(x)), when=turn == 0)

    if rate is not None:
        return integrators(paced(combs(x))) if up > 1 else combs(paced(x))
    return (
        integrators(upsample(combs(x), up))
        if up > 1
        else combs(downsample(integrators(x), down, evenly=True))
    )
