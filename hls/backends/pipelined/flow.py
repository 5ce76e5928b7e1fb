"""The program as a flat list with jumps, and the places at which it is cut into steps and pipelines."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from tilewright.hls.analysis.banking import Banking
from tilewright.hls.analysis.uses import read_by, sources_in
from tilewright.hls.backends.pipelined.jumps import Instruction, Jump, Mark
from tilewright.hls.backends.pipelined.nests import loops_of_pipelines
from tilewright.hls.backends.pipelined.threads import Threads, passing_counter
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Assign, Body, Buffer, For, Load, Place, Role, Store, While
from tilewright.hls.ir.graph import Node

MOST_STORES = 4
"""Of one step to each bank of a RAM. Each takes a cycle anyway, and must be forwarded to every later load."""


def flow_of(body: Body) -> "Flow":
    """`body` has no fills. A first layout, without threads, shows what each thread must keep."""
    plain, threads = Flow(body, {}), {}
    cuts = {cut for part in plain.parts for cut in part}
    for loop in (each for each in form.loops_in(body) if isinstance(each, For) and each.threads > 1):
        own = [
            loop.counter,
            *sources_in(loop.body),
            *(plain.passing.get(each) for each in form.loops_in(loop.body)),
        ]
        tops = {inner: plain.loops[inner].start for inner in form.loops_in(loop.body)}
        kept = {
            inner: [v for v in own if v and v in plain.live[top]]
            for inner, top in tops.items()
            if top in cuts
        }
        threads[loop] = Threads(loop, kept)
    return Flow(body, threads, plain.passing) if threads else plain


class Flow:
    """The last entry of `code` is the end of the program."""

    def __init__(
        self, body: Body, threads: Mapping[For, Threads], passing: dict[While, Node] | None = None
    ) -> None:
        self.code: list[Instruction] = []
        self.places: dict[Mark, int] = {}
        self.parts: list[list[int]] = []
        """For each pipeline, the places at which its steps start. The first is its way in."""
        self.loops: dict[While, range] = {}
        """The places of each loop, inner loops first."""
        self.passing = passing or {}
        """For each `For` that is tested at its top, the variable that holds its counter there."""
        self.threads, self._around = threads, dict[form.Label, Mark]()
        self.bodies: dict[int, Node] = {}
        """The counter of each innermost `For`, by the place at which its body starts."""
        self.revisited: set[int] = set()
        """The pipelines that lie within a loop."""
        self.parted: set[int] = set()
        """The pipelines in which one iteration of an innermost loop may take several steps."""
        self._apart = loops_of_pipelines(body)
        self._turns: Threads | None = None
        self._stores = Counter[Buffer]()
        """Since the last cut, on the path with the most."""
        self._depth = 0
        self._new_pipeline()
        self._add(body)
        self._new_pipeline()
        self.yields = self._uses(Store, Role.TAIL)
        self._part_yields()
        self.states = [ex.variable("loop", (0, len(cuts) - 1)) for cuts in self.parts]
        """For each pipeline, the variable that says at which of its cuts the next step starts."""
        self.live = self._find_live()
        """The variables that may still be read, before each place."""

    def following(self, place: int) -> list[int]:
        statement, onward = self.code[place], [place + 1] * (place + 1 < len(self.code))
        if not isinstance(statement, Jump):
            return onward
        return [self.places[statement.to]] + onward * (not statement.when.low)

    def loop_round(self, place: int) -> While | None:
        """The innermost one."""
        return next((loop for loop, places in self.loops.items() if place in places), None)

    def _emit(self, *instructions: Instruction) -> None:
        for each in instructions:
            if isinstance(each, Mark):
                self.places[each] = len(self.code)
            self.code.append(each)

    def _new_pipeline(self) -> None:
        if not self.parts or self.parts[-1][0] < len(self.code) - 1:
            self.parts.append([len(self.code)])
            self._emit(Mark())

    def _add(self, body: Body) -> None:
        for each in body:
            match each:
                case While():
                    self._loop(each)
                case form.Block():
                    self._around[each.label] = end = Mark()
                    self._add(each.body)
                    self._emit(end)
                case form.Leave():
                    self._emit(Jump(self._around[each.label]))
                case form.If():
                    otherwise, end, before = Mark(), Mark(), self._stores.copy()
                    self._emit(Jump(otherwise, ex.inverse(each.test)))
                    self._add(each.body)
                    self._emit(Jump(end), otherwise)
                    one_side, self._stores = self._stores, before
                    self._add(each.otherwise)
                    self._emit(end)
                    self._stores |= one_side
                case Store():
                    self._store(each)
                case Load() if each.buffer.is_stream:
                    # At the start of a step, it is known at once whether the token is needed.
                    self._cut()
                    self._emit(each)
                case Assign() | Load() | form.Put() | form.Assert():
                    self._emit(each)

    def _store(self, store: Store) -> None:
        if store.buffer.place is not Place.REGISTERS and not self._turns:
            if self._stores[store.buffer] == MOST_STORES * Banking.of(store.buffer).count:
                self._cut()
            self._stores[store.buffer] += 1
        self._emit(*[Mark()] * (store.buffer.role is Role.TAIL), store)

    def _cut(self) -> None:
        self.parts[-1].append(len(self.code))
        self.parted.add(len(self.parts) - 1)
        self._emit(Mark())
        self._stores.clear()

    def _uses(self, kind: type[Load | Store], role: Role) -> dict[int, Buffer]:
        """By their places."""
        accesses = ((place, each) for place, each in enumerate(self.code) if isinstance(each, kind))
        return {place: each.buffer for place, each in accesses if each.buffer.role is role}

    def _reached(self, starts: Iterable[int], stops: Collection[int]) -> set[int]:
        """The places that can follow one of `starts` with none of `stops` between."""
        pending, found = [after for start in starts for after in self.following(start)], set[int]()
        while pending:
            if (place := pending.pop()) not in found and place not in stops:
                found.add(place)
                pending += self.following(place)
        return found

    def _part_yields(self) -> None:
        """Cuts before each yield that could follow another within a step."""
        firsts = [
            place for place, buffer in self.yields.items() if buffer is next(iter(self.yields.values()))
        ]
        for place in firsts:
            if place in self._reached(firsts, {cut for part in self.parts for cut in part}):
                number = max(n for n, part in enumerate(self.parts) if part[0] < place)
                self.parts[number].append(place - 1)
                self.parted.add(number)

    @property
    def gives_after_the_end(self) -> bool:
        """Whether a generator may yield once it has found that its stream has ended."""
        after = self._reached(self._uses(Load, Role.ENDED), self._uses(Load, Role.HEAD))
        return not after.isdisjoint(self.yields)

    def _loop(self, loop: While) -> None:
        inside, first = self._depth > 0 or loop not in self._apart, len(self.parts)
        if inside and not self._depth:
            self._new_pipeline()
        self._depth += inside
        self._stores.clear()
        if isinstance(loop, For) and (threads := self.threads.get(loop)):
            self._turns, top = threads, threads.top
            self._emit(*threads.entry(), top, *threads.dispatch())
            self._add(loop.body)
            self._emit(*threads.finish())
            self._turns = None
        else:
            top = self._in_order(loop)
        self._depth -= inside
        self.revisited.update(() if inside else range(first, len(self.parts)))
        self._stores.clear()
        self.loops[loop] = range(start := self.places[top], len(self.code))
        if not self._turns and self._goes_round(start):
            self.parts[-1].append(start)

    def _in_order(self, loop: While) -> Mark:
        """A loop that is sure to run is tested at its bottom. Any other takes one more step, to find its end."""
        top, end, first, following = Mark(), Mark(), loop.first, loop.following
        head: list[Instruction] = []
        foot: list[Instruction] = []
        if isinstance(loop, For):
            counter, after = loop.counter, ex.add(loop.counter, loop.step)
            if loop.is_within(loop.start).low:
                last = loop.trips and ex.equal(counter, loop.start.low + (loop.trips - 1) * loop.step)
                foot = [Jump(end, last or ex.inverse(loop.is_within(after)), following)]
            else:
                counter = self.passing.setdefault(loop, passing_counter(loop))
                head = [Jump(end, ex.inverse(loop.is_within(counter)))]
                head.append(Assign(loop.counter, ex.narrowed(counter, *loop.counter.range)))
            first, following = first | {counter: loop.start}, following | {counter: after}
        self._emit(Jump(top, moves=first), top)
        if self._turns and loop in self._turns.kept:
            self._emit(self._turns.pause(loop), self._turns.resumes[loop])
        self._emit(*head)
        if isinstance(loop, For) and not form.loops_in(loop.body):
            self.bodies[len(self.code)] = loop.counter
        self._add(loop.body)
        self._emit(*foot, Jump(top, moves=following), end)
        return top

    def _goes_round(self, start: int) -> bool:
        """Whether a way round the loop that has just been added passes no cut, so that it needs its own."""
        seen, pending = {cut for part in self.parts for cut in part}, [start + 1]
        while pending and start not in seen:
            if (place := pending.pop()) not in seen and start <= place < len(self.code):
                seen.add(place)
                jump = self.code[place]
                pending += [self.places.get(jump.to, -1)] if isinstance(jump, Jump) else []
                pending += [place + 1] * (not (isinstance(jump, Jump) and jump.when.low))
        return start in seen

    def _find_live(self) -> list[set[Node]]:
        def reads(each: Instruction) -> list[Node]:
            if isinstance(each, Jump):
                return list(filter(ex.is_variable, ex.in_order([each.when, *each.moves.values()])))
            return [] if isinstance(each, Mark) else read_by(each)

        read = [set(reads(each)) for each in self.code]
        written = [getattr(each, "moves", {getattr(each, "target", None): None}).keys() for each in self.code]
        live, before = [set[Node]() for _ in self.code], -1
        while before != (before := sum(map(len, live))):
            for place in reversed(range(len(self.code))):
                first, *other = [live[each] for each in self.following(place)] or [set()]
                live[place] = read[place].union(first - written[place], *other)
        return live

    def from_cuts(self, cuts: list[int]) -> list[int]:
        """The places that steps from `cuts` pass, each after all that lead to it."""
        stops, order, seen = {cut for part in self.parts for cut in part}, [], set(cuts)
        stack = [(cut, self.following(cut)) for cut in cuts]
        while stack:
            if not stack[-1][1]:
                order.append(stack.pop()[0])
            elif (place := stack[-1][1].pop(0)) not in seen and place not in stops:
                seen.add(place)
                stack.append((place, self.following(place)))
        return order[::-1]
