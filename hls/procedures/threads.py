"""Runs the independent iterations of a loop as threads that take turns, whatever loops each has inside.

A thread runs one step, leaves its variables in arrays, and has `THREADS` cycles for its recurrence to finish.
"""

from dataclasses import dataclass

from tilewright.hls.procedures.program import (
    Array,
    Assign,
    Block,
    For,
    Jump,
    Load,
    Loop,
    Statement,
    Store,
    variable,
)
from tilewright.hls.procedures.terms import Term, const, inverse, make
from tilewright.hls.values.types import Type

THREADS = 16
ALWAYS, IDLE = const(1), const(0)


@dataclass(frozen=True)
class Counted:
    """A loop that only counts: `counter` goes from `start` by `step` until `spent`."""

    loop: Loop
    counter: Term
    start: Term
    step: int
    spent: Term | None
    """None for a `For`."""
    body: list[Statement]
    leave: Block | None = None

    @classmethod
    def of(cls, loop: Loop) -> "Counted | None":
        if isinstance(loop, For):
            return None if loop.first else cls(loop, loop.counter, const(0), 1, None, loop.body)
        match loop.body:
            case [Jump() as out, Assign() as add, *body, Jump() as back] if (
                len(loop.first) == 1 and not out.moves
            ):
                ((counter, start),) = loop.first.items()
                counts = add.value.op == "add" and add.value.args[0] is counter and add.value.args[1].is_const
                if counts and back.to is loop and back.moves == {counter: add.target} and back.when.low:
                    return cls(loop, counter, start, add.value.args[1].low, out.when, body, out.to)
        return None


class Threads:
    """The code round a loop's body. `kept` has, for each inner loop at which steps start, the variables to keep."""

    def __init__(self, counted: Counted, kept: dict[Loop, list[Term]]) -> None:
        self.counted, self.kept, loop = counted, kept, counted.loop
        self.place = variable("place", (0, len(kept)))
        self.variables = list(
            dict.fromkeys([self.place, *(term for terms in kept.values() for term in terms)])
        )
        self.arrays = {
            t: Array(t.detail, t.type, (THREADS,), loop.line, in_ram=t is not self.place)
            for t in self.variables
        }
        self.thread, self.quiet = variable("thread", (0, THREADS - 1)), variable("quiet", (0, THREADS - 1))
        """Whose turn it is, and how many in a row have had nothing to do."""
        short = (loop.trips or 0) < THREADS
        self.last = variable("last", (0, THREADS - 1)) if short else const(THREADS - 1)
        self.lapped = variable("lapped", (0, 1)) if short else ALWAYS
        """The last thread that takes turns, and whether a round has ended. A short loop needs only some threads."""
        self.next = variable(loop.name, (0, loop.trips) if isinstance(loop, For) else counted.counter.range)
        self.resumes = {inner: Block() for inner in kept}
        self.save, self.onward, self.end = Block(), Block(), Block()

    def entry(self) -> list[Statement]:
        loop, places = self.counted.loop, self.arrays[self.place]
        idle = [Store(places, const(number), (), loop.line, IDLE) for number in range(THREADS)]
        moves = {self.thread: const(0), self.quiet: const(0), self.next: self.counted.start}
        return [*idle, self._again(ALWAYS, moves | {self.last: const(THREADS - 1), self.lapped: const(0)})]

    def _again(self, when: Term, moves: dict[Term, Term]) -> Jump:
        return Jump(self.counted.loop, when, {t: value for t, value in moves.items() if not t.is_const})

    def dispatch(self) -> list[Statement]:
        """Each step takes up a thread where it stopped, or gives an idle one the next iteration."""
        counted, loop, begin = self.counted, self.counted.loop, Block()
        spent = counted.spent or make("eq", self.next, loop.trips or 0)
        moves = {self.next: make("add", self.next, counted.step)}
        return [
            *(Load(array, self.thread, (), loop.line, term) for term, array in self.arrays.items()),
            *(
                Jump(resume, make("eq", self.place, number))
                for number, resume in enumerate(self.resumes.values(), 1)
            ),
            Assign(counted.counter, self.next),
            Jump(begin, inverse(spent), moves),
            self._again(
                inverse(self.lapped), {self.last: self.thread, self.thread: const(0), self.lapped: ALWAYS}
            ),
            Jump(counted.leave or self.end, make("eq", self.quiet, self.last)),
            Jump(self.onward, ALWAYS, {self.quiet: make("add", self.quiet, 1)}),
            begin,
        ]

    def pause(self, inner: Loop | None) -> Jump:
        """At the top of `inner`, or with None at the end of the body."""
        moves = {
            t: const(0, t.format) if t.format else const(t.low)
            for t in self.variables
            if not inner or t not in self.kept[inner]
        }
        moves[self.place] = const(list(self.kept).index(inner) + 1) if inner else IDLE
        return Jump(self.save, ALWAYS, moves | {self.quiet: const(0)})

    def finish(self) -> list[Statement]:
        loop, following = self.counted.loop, make("add", self.thread, 1)
        ends = make("eq", self.thread, self.last)
        following = following if self.last.is_const else make("select", ends, 0, following)
        following = make("wrap", following, detail=Type.holding(0, THREADS - 1))
        return [
            self.pause(None),
            self.save,
            *(Store(array, self.thread, (), loop.line, term) for term, array in self.arrays.items()),
            self.onward,
            self._again(ALWAYS, {self.thread: following, self.lapped: make("or", self.lapped, ends)}),
            self.end,
        ]
