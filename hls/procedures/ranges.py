"""Finds the range of each integer, and drops the checks, branches and variables that are then needless."""

import functools
from collections import Counter
from collections.abc import Callable

from tilewright.hls.procedures.growth import limits
from tilewright.hls.procedures.operators import short_remainder
from tilewright.hls.procedures.program import (
    Assign,
    Block,
    Check,
    Fault,
    For,
    Jump,
    Load,
    Loop,
    Statement,
    effects_of,
    moves_of,
    walk,
)
from tilewright.hls.procedures.terms import Range, Term, bounds, const, fits, in_order, inverse, make, union
from tilewright.hls.procedures.views import outgrew
from tilewright.hls.procedures.widths import ALL, used_bits
from tilewright.hls.values.types import Type

WIDEST = 64
"""The bits of a variable that nothing bounds. To outgrow them is a fault, unless only its low bits are used."""
_WIDEST_SUM, _SURVEYED = 128, 256
"""The bits of a sum that its loop's trips bound, and of any variable while such bounds are sought."""
Facts = dict[Term, Range]


def _bits(span: Range) -> int:
    return max(max(~span[0], 0), span[1]).bit_length() + (span[0] < 0)


def _ranges(term: Term, facts: Facts) -> Facts:
    found: Facts = {}
    for part in in_order([term]):
        plain = part.format or not part.args
        found[part] = facts.get(part) or (
            part.range if plain else bounds(part.op, part.detail, [found[a] for a in part.args])
        )
    return found


def range_of(term: Term) -> Range:
    """From the ranges that its variables have now."""
    return _ranges(term, {})[term]


class _Analysis:
    def __init__(self, body: list[Statement], limits: Facts, most_bits: Callable[[Term], int]) -> None:
        """`limits` are known to hold for some variables of loops. The others that keep growing get `most_bits`."""
        self.limits, self.most_bits = limits, most_bits
        self.arrivals: dict[Block, list[Facts]] = {}
        self.carried: Facts = {}
        """The range of each loop's variables so far. It only grows."""
        self.wide_growths = Counter[Term]()
        self.capped: dict[Term, Type] = {}
        self.definitions: dict[Term, Term] = {}
        self.seen: dict[Statement, Facts] = {}
        """What held before each statement, when it was last passed."""
        self.ends: dict[For, Facts] = {}
        self.spans: Facts = {}
        self.run(body, {})

    def span(self, term: Term, facts: Facts) -> Range:
        return _ranges(term, facts)[term]

    def assume(self, term: Term, wanted: Range, facts: Facts) -> bool:
        """Adds to `facts` that `term` lies in a range. False if it cannot."""
        low, high = self.span(term, facts)
        low, high = max(low, wanted[0]), min(high, wanted[1])
        if low > high or term.format or term.is_const:
            return low <= high
        facts[term] = low, high
        if term in self.definitions:
            return self.assume(self.definitions[term], (low, high), facts)
        if term.op == "select" and (flag := self.span(term.args[0], facts))[0] == flag[1]:
            return self.assume(term.args[1 if flag[0] else 2], (low, high), facts)
        if len(term.args) != 2:
            return True
        a, b = term.args
        (a0, a1), (b0, b1), follow = self.span(a, facts), self.span(b, facts), []
        if term.op == "lt" and low == high:
            follow = [(a, (a0, b1 - 1)), (b, (a0 + 1, b1))] if low else [(a, (b0, a1)), (b, (b0, a1))]
        elif term.op == "eq" and low:
            follow = [(a, (b0, b1)), (b, (a0, a1))]
        elif term.op == "eq" and not high and b0 == b1:
            follow = [(a, (a0 + (a0 == b0), a1 - (a1 == b0)))]
        elif term.op == "add":
            follow = [(a, (low - b1, high - b0)), (b, (low - a1, high - a0))]
        elif term.op == "shl" and b.is_const:
            follow = [(a, (-(-low >> b0), high >> b0))]
        elif a.is_flag and b.is_flag and low == high:
            if term.op == ("and" if low else "or"):
                follow = [(a, (low, low)), (b, (low, low))]
            elif term.op == "xor" and b.is_const:
                follow = [(a, (low ^ b0, low ^ b0))]
        return all(self.assume(part, span, facts) for part, span in follow)

    def moved(self, moves: dict[Term, Term], facts: Facts) -> Facts:
        return facts | {target: self.span(value, facts) for target, value in moves.items()}

    def run(self, body: list[Statement], facts: Facts | None) -> Facts | None:
        """What holds after `body`. None means that nothing gets there."""
        for statement in body:
            if facts is None:
                break
            self.seen[statement], facts = facts, dict(facts)
            match statement:
                case Assign():
                    self.definitions[statement.target] = statement.value
                    facts[statement.target] = self.spans[statement.target] = self.span(statement.value, facts)
                case Check():
                    # What follows a failed check is never kept, but it is still built.
                    narrower = dict(facts)
                    facts = narrower if self.assume(statement.holds, (1, 1), narrower) else facts
                case Jump():
                    if self.assume(statement.when, (1, 1), taken := dict(facts)):
                        self.arrivals[statement.to].append(self.moved(statement.moves, taken))
                    facts = facts if self.assume(statement.when, (0, 0), facts) else None
                case Loop():
                    facts = self.loop(statement, facts)
                case Block():
                    self.arrivals[statement] = []
                    end = self.run(statement.body, facts)
                    ways = self.arrivals[statement] + ([] if end is None else [end])
                    shared = (term for term in ways[0] if all(term in way for way in ways)) if ways else ()
                    facts = {term: union(*(way[term] for way in ways)) for term in shared} if ways else None
                    targets = (
                        t
                        for s in walk(statement.body)
                        if isinstance(s, Jump) and s.to is statement
                        for t in s.moves
                    )
                    self.spans |= {target: facts[target] for target in targets if facts and target in facts}
        return facts

    def loop(self, loop: Loop, facts: Facts) -> Facts | None:
        self.grow(loop, [self.moved(loop.first, facts)], exactly=True)
        while True:
            self.arrivals[loop] = []
            end = self.run(loop.body, facts | {target: self.carried[target] for target in loop.first})
            if isinstance(loop, For) and end is not None:
                self.ends[loop] = end
                self.arrivals[loop].append(self.moved(loop.following, end))
            if not self.grow(loop, self.arrivals[loop], exactly=False):
                return end

    def grow(self, loop: Loop, ways: list[Facts], *, exactly: bool) -> bool:
        """Lets the loop's variables hold what comes by `ways`. One that grows gains a whole bit, so that this ends."""
        grew = False
        for target in loop.first if ways else ():
            before = self.carried.get(target)
            low, high = union(*(way[target] for way in ways), *([before] if before else []))
            if before and not exactly:
                type = Type.holding(low, high)
                low, high = type.low if low < before[0] else low, type.high if high > before[1] else high
            wide = _bits((low, high)) > WIDEST and (low, high) != before
            self.wide_growths[target] += wide and not exactly
            if target in self.limits:
                low, high = self.limits[target]
            elif self.wide_growths[target] > 2:
                self.capped[target] = type = Type(self.most_bits(target), signed=low < 0)
                low, high = type.low, type.high
            self.carried[target] = self.spans[target] = low, high
            grew |= (low, high) != before
        return grew


def _analysed(body: list[Statement], most_bits: Callable[[Term], int]) -> _Analysis:
    """Each round bounds the sums whose first values the round before has bounded."""
    known: Facts = {}
    survey = _Analysis(body, known, lambda target: max(most_bits(target), _SURVEYED))
    while survey.capped:
        wide = [
            t
            for t, span in survey.carried.items()
            if t not in known and not t.format and _bits(span) > WIDEST
        ]
        found = limits(body, wide, functools.partial(survey.span, facts=survey.spans))
        if not (found := {t: span for t, span in found.items() if _bits(span) <= _WIDEST_SUM}):
            return _Analysis(body, known, most_bits)
        survey = _Analysis(body, known := known | found, survey.most_bits)
    return survey


def bound(body: list[Statement]) -> None:
    """Gives each variable its range, and rewrites `body` with what is known at each statement."""
    used = used_bits(body)
    starts = {t: v for s in walk(body) if isinstance(s, Loop) for t, v in s.first.items() if v.is_const}

    def most_bits(target: Term) -> int:
        wanted = used[target] if used[target] < ALL else starts[target].type.width if target in starts else 0
        return max(WIDEST, wanted)

    analysis = _analysed(body, most_bits)

    def folded(term: Term, facts: Facts) -> Term:
        spans, copies = _ranges(term, facts), dict[Term, Term]()
        for part, (low, high) in spans.items():
            rebuilt = (
                make(part.op, *(copies[a] for a in part.args), detail=part.detail) if part.args else part
            )
            rebuilt = short_remainder(rebuilt, spans[part.args[0]]) if part.op == "call" else rebuilt
            copies[part] = const(low) if low == high and not part.format else rebuilt
        return copies[term]

    def moves(pairs: dict[Term, Term], facts: Facts) -> dict[Term, Term]:
        caps = analysis.capped
        return {
            t: make("wrap", folded(v, facts), detail=caps[t]) if t in caps else folded(v, facts)
            for t, v in pairs.items()
        }

    def checks(loop: Loop, pairs: dict[Term, Term], facts: Facts, unless: Term) -> list[Statement]:
        """That each value fits its variable, where more than the low bits are used."""
        found: list[Statement] = []
        for target in (t for t in pairs if t in analysis.capped and used[t] == ALL):
            type = analysis.capped[target]
            if not (holds := folded(fits(pairs[target], type), facts)).low:
                found.append(Check(make("or", holds, unless), Fault(loop.line, outgrew(target.detail, type))))
        return found

    def rewritten(statements: list[Statement]) -> list[Statement]:
        kept: list[Statement] = []
        for statement in statements:
            if (facts := analysis.seen.get(statement)) is None:
                break
            for field in ("value", "address", "holds", "when"):
                if term := getattr(statement, field, None):
                    setattr(statement, field, folded(term, facts))
            if isinstance(statement, Jump):
                possible = [analysis.assume(statement.when, (n, n), dict(facts)) for n in (0, 1)]
                statement.when = statement.when if all(possible) else const(possible[1])
                if isinstance(statement.to, Loop):
                    kept += checks(statement.to, statement.moves, facts, inverse(statement.when))
                statement.moves = moves(statement.moves, facts)
            if isinstance(statement, Loop):
                kept += checks(statement, statement.first, facts, const(0))
                statement.first = moves(statement.first, facts)
            if isinstance(statement, Block):
                statement.body = rewritten(statement.body)
            if isinstance(statement, For):
                end, is_last = (
                    analysis.ends.get(statement, {}),
                    make("eq", statement.counter, statement.trips - 1),
                )
                statement.body += checks(statement, statement.following, end, is_last)
                statement.following = moves(statement.following, end)
            needless = isinstance(statement, Check) and statement.holds.low
            if not needless and not (isinstance(statement, Jump) and not statement.when.high):
                kept.append(statement)
        return kept

    body[:] = rewritten(body)
    for target, span in analysis.spans.items():
        target.low, target.high = target.range if target.format else span


def prune(body: list[Statement]) -> None:
    """Drops the variables on which no store, check or branch depends."""
    sources: dict[Term, list[Term]] = {}
    for statement in walk(body):
        for target, value in moves_of(statement):
            sources.setdefault(target, []).append(value)
    used, pending = set(), [term for statement in walk(body) for term in effects_of(statement)]
    while pending:
        if (term := pending.pop()) not in used:
            used.add(term)
            pending += [*term.args, *sources.get(term, ())]
    for holder in [Block(body), *(s for s in walk(body) if isinstance(s, Block | Jump))]:
        for pairs in (getattr(holder, name, {}) for name in ("moves", "first", "following")):
            for target in pairs.keys() - used:
                del pairs[target]
        if isinstance(holder, Block):
            holder.body[:] = [s for s in holder.body if not isinstance(s, Assign | Load) or s.target in used]
