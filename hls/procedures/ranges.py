"""Finds the range of each integer, and drops the checks, branches and variables that are then needless."""

from collections import Counter

from tilewright.hls.procedures.operators import short_remainder
from tilewright.hls.procedures.program import (
    Assign,
    Block,
    Check,
    For,
    Jump,
    Load,
    Loop,
    Statement,
    effects_of,
    moves_of,
    walk,
)
from tilewright.hls.procedures.terms import Fit, Range, Term, bounds, const, in_order, make
from tilewright.hls.types import Type

WIDEST = 64
"""The bits of a variable that nothing bounds."""
Facts = dict[Term, Range]


def _union(*spans: Range) -> Range:
    return min(low for low, _ in spans), max(high for _, high in spans)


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
    def __init__(self) -> None:
        self.arrivals: dict[Block, list[Facts]] = {}
        self.carried: Facts = {}
        """The range of each loop's variables so far. It only grows."""
        self.wide_growths = Counter[Term]()
        self.capped: dict[Term, Fit] = {}
        self.definitions: dict[Term, Term] = {}
        self.seen: dict[Statement, Facts] = {}
        """What held before each statement, when it was last passed."""
        self.ends: dict[For, Facts] = {}
        self.spans: Facts = {}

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
                    facts = {term: _union(*(way[term] for way in ways)) for term in shared} if ways else None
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
            low, high = _union(*(way[target] for way in ways), *([before] if before else []))
            if before and not exactly:
                type = Type.holding(low, high)
                low, high = type.low if low < before[0] else low, type.high if high > before[1] else high
            wide = Type.holding(low, high).width > WIDEST and (low, high) != before
            self.wide_growths[target] += wide and not exactly
            if self.wide_growths[target] > 2:
                type = Type(WIDEST, signed=low < 0)
                self.capped[target] = Fit(type, f"{loop.line}: {target.detail}")
                low, high = type.low, type.high
            self.carried[target] = self.spans[target] = low, high
            grew |= (low, high) != before
        return grew


def bound(body: list[Statement]) -> None:
    """Gives each variable its range, and rewrites `body` with what is known at each statement."""
    analysis = _Analysis()
    analysis.run(body, {})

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
        fits = analysis.capped
        return {
            t: make("fit", folded(v, facts), detail=fits[t]) if t in fits else folded(v, facts)
            for t, v in pairs.items()
        }

    def rewritten(statements: list[Statement]) -> list[Statement]:
        kept = []
        for statement in statements:
            if (facts := analysis.seen.get(statement)) is None:
                break
            for field in ("value", "address", "holds", "when"):
                if term := getattr(statement, field, None):
                    setattr(statement, field, folded(term, facts))
            if isinstance(statement, Jump):
                possible = [analysis.assume(statement.when, (n, n), dict(facts)) for n in (0, 1)]
                statement.when = statement.when if all(possible) else const(possible[1])
                statement.moves = moves(statement.moves, facts)
            if isinstance(statement, Loop):
                statement.first = moves(statement.first, facts)
            if isinstance(statement, For):
                statement.following = moves(statement.following, analysis.ends.get(statement, {}))
            if isinstance(statement, Block):
                statement.body = rewritten(statement.body)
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
