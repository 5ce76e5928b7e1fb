"""How many low bits of each integer matter."""

from collections import defaultdict
from collections.abc import Sequence

from tilewright.hls.procedures.program import Array, Load, Statement, Store, effects_of, moves_of, walk
from tilewright.hls.procedures.steps import Step
from tilewright.hls.procedures.terms import Term

ALL = 1 << 20
_MOST_LOW_BITS = 512
"""A use that needs more is taken to need them all."""


def _passed(term: Term, bits: int) -> list[int]:
    """The bits that each operand must give, for `bits` of `term`."""
    if term.op == "wrap" or (term.op == "and" and term.low >= 0):
        return [min(bits, term.detail.width if term.op == "wrap" else term.type.width)] * len(term.args)
    if term.op == "shr":
        return [bits + term.args[1].high, ALL]
    if term.op in ("shl", "select"):
        return [bits, ALL] if term.op == "shl" else [ALL, bits, bits]
    return [bits if term.op in ("add", "sub", "mul", "and", "or", "xor") else ALL] * len(term.args)


def used_bits(body: list[Statement]) -> dict[Term, int]:
    """For each term and variable of a program whose ranges are not known yet."""
    sources: dict[Term, list[Term]] = defaultdict(list)
    pending: list[tuple[Term, int]] = []
    for statement in walk(body):
        if isinstance(statement, Load):
            pending.append((statement.address, ALL))
        elif isinstance(statement, Store):
            pending += [(statement.address, ALL), (statement.value, statement.array.type.width)]
        else:
            pending += [(term, ALL) for term in effects_of(statement)]
            for target, value in moves_of(statement):
                sources[target].append(value)
    used: dict[Term, int] = defaultdict(int)
    while pending:
        term, bits = pending.pop()
        if (bits := bits if bits <= _MOST_LOW_BITS else ALL) > used[term]:
            used[term] = bits
            pending += zip(term.args, _passed(term, bits), strict=True)
            pending += [(value, bits) for value in sources[term]]
    return used


def needed_bits(steps: Sequence[Step]) -> dict[Term, int]:
    """For each term and variable. One more than its width means that its whole value matters."""
    needed: dict[Term, int] = defaultdict(int)

    def need(term: Term | None, bits: int) -> None:
        if term:
            needed[term] = max(needed[term], min(bits, term.type.width + 1))

    before = -1
    while before != (before := sum(needed.values())):
        for step in reversed(steps):
            for term in (
                *step.logic.flags,
                *step.enables.values(),
                *(flag for flag, _ in step.faults),
                step.part,
            ):
                need(term, ALL)
            for site in step.writes:
                need(site.address, ALL)
                need(
                    site.value, site.store.type.width if isinstance(site.store, Array) else needed[site.store]
                )
            for term in (term for term in reversed(step.terms) if needed[term]):
                if term.op == "read":
                    need(term.detail, needed[term])
                for arg, bits in zip(term.args, _passed(term, needed[term]), strict=True):
                    need(arg, bits)
    return needed
