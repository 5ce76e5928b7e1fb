"""Walks a buffer's elements in C order, for its load or its store."""

import math

from amaranth.hdl import Cat, Module, Mux, Signal, Value

from tilewright.hls.analysis.banking import Banking
from tilewright.hls.backends.pipelined.beats import BeatPlan


class ElementCursor:
    """Moves on by `lanes` elements in each cycle in which `moves` is high, with no multiplier.

    `count` is the number of elements that it has passed, and `address` is that of the next one. It has passed all the
    elements whose addresses are below `passed`.
    """

    def __init__(self, m: Module, name: str, banking: Banking, lanes: int, moves: Value) -> None:
        width, skipped = banking.address_type.width + 1, (lanes - 1).bit_length()
        beats = Signal(width - skipped, name=f"{name}_beats")
        self.count = self.address = self.passed = beats.shift_left(skipped)
        updates = [beats.eq(beats + 1)]
        if not banking.is_flat:
            lows = [(banks - 1).bit_length() for banks in banking.banks]
            word, whole = (Signal(width - sum(lows), name=f"{name}_{what}") for what in ("word", "whole"))
            places = [
                Signal(max(size.bit_length(), low), name=f"{name}_axis{n}")
                for n, (size, low) in enumerate(zip(banking.sizes, lows, strict=True))
            ]
            first = next(axis for axis, low in enumerate(lows) if low)
            # From the last axis on: whether all later ones start again, and how many words back that takes them.
            turns, back, change, ends = moves, 0, 0, moves & 0
            for axis in reversed(range(len(places))):
                place, step = places[axis], lanes if axis == len(places) - 1 else 1
                last, carries = place == banking.sizes[axis] - step, (place + step)[: lows[axis]] == 0
                with m.If(turns):
                    m.d.sync += place.eq(Mux(last, 0, place + step))
                change = Mux(turns, Mux(carries, banking.strides[axis] - back, -back), change)
                ends |= turns & ~last & carries if axis <= first else 0
                turns, back = turns & last, back + (banking.words[axis] - 1) * banking.strides[axis]
            updates += [word.eq(word + change), whole.eq(Mux(ends, word + change, whole))]
            self.address = Cat(
                *(place[:low] for place, low in zip(places[::-1], lows[::-1], strict=True)), word
            )
            self.passed = whole.shift_left(sum(lows))
        with m.If(moves):
            m.d.sync += updates


class BeatCursor:
    """Moves on by a beat in each cycle in which `moves` is high.

    `words` is the cursor of the buffer's words, `part` the beat's place in its word, and `bytes` what has been passed
    in memory. `along` is the beat's place in its line, and `last` marks the final beat.
    """

    def __init__(self, m: Module, name: str, banking: Banking, plan: BeatPlan, moves: Value) -> None:
        self.part = Signal(range(plan.parts), name=f"{name}_part")
        beat, completes = (
            Signal(range(plan.line_beats), name=f"{name}_beat"),
            Signal(name=f"{name}_completes"),
        )
        self.words = words = ElementCursor(m, name, banking, plan.words, moves & completes)
        elements, size = words.count, math.prod(banking.shape)
        ends, updates = beat == plan.line_beats - 1, []
        if plan.piece * plan.parts > 1:
            elements = Signal(range(plan.lines * plan.items + 1), name=f"{name}_elements")
            tail = plan.items - (plan.line_beats - 1) * plan.lanes
            updates += [beat.eq(Mux(ends, 0, beat + 1)), elements.eq(elements + Mux(ends, tail, plan.lanes))]
        if plan.parts > 1:
            updates.append(self.part.eq(Mux(completes, 0, self.part + 1)))
        m.d.comb += completes.eq(ends | (self.part == plan.parts - 1) if plan.parts > 1 else 1)
        with m.If(moves):
            m.d.sync += updates
        is_word = plan.piece * plan.parts == 1
        self.along = words.count[(plan.words - 1).bit_length() :] if is_word else beat
        self.bytes = elements.shift_left(plan.element_bytes.bit_length() - 1)
        self.last = completes & (words.count == (size - 1) // plan.words * plan.words)
