"""A step is what one clock starts: the run of the program from one cut to the next, with its branches as predicates.

It reads variables and buffers as the steps before it left them, and all its writes follow its reads.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

from tilewright.hls.analysis.banking import Banking, times
from tilewright.hls.backends.pipelined.flow import Flow
from tilewright.hls.backends.pipelined.jumps import Jump, WordStore
from tilewright.hls.backends.pipelined.predicates import ALWAYS, NEVER, Holds, Predicates
from tilewright.hls.backends.pipelined.sites import Access, Fetch, Read
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import Assert, Assign, Buffer, Fault, Load, Put, Role, Store
from tilewright.hls.ir.graph import Node

UNNAMED = "t"
"""What the reader calls a value that the user did not name."""
Values = dict[Node, Node]
Go = Callable[[int, int, Values], None]


class Step:
    """The step of pipeline `number`.

    `part` says which pipeline runs, and `final` how many elements of each output have been put. The variables of
    `fixed` are registers, and those of `split` are read anew on each path.
    """

    def __init__(
        self,
        flow: Flow,
        number: int,
        part: Node,
        final: Mapping[Buffer, Node],
        fixed: set[Node],
        split: Collection[Node],
    ) -> None:
        self.flow, self.number, self.part, self.final, self.fixed, self.split = (
            flow,
            number,
            part,
            final,
            fixed,
            split,
        )
        self.cuts, self.logic = flow.parts[number], Predicates()
        self.state, self._comes_back = flow.states[number], False
        """The second says whether it can enter its own nest again, with steps of the last visit under way."""
        self.takes_turns = any(cut in flow.loops[loop] for loop in flow.threads for cut in self.cuts)
        self.names: dict[Node, str] = {}
        """Of the values that the program gives to a variable."""
        self.work: dict[Node, int] = defaultdict(int)
        """By its counter, when a step runs an iteration of each innermost loop."""
        self.writes: list[Access] = []
        self.puts: dict[Access, Buffer] = {}
        """The writes to `final`."""
        self.faults: list[tuple[Node, Fault]] = []
        self.needs: dict[Node, int] = defaultdict(int)
        """When each node matters."""
        self._reads: dict[tuple[Node, int], Node] = {}
        self._loads: dict[Node, Access] = {}
        self._used: dict[Node, int] = defaultdict(int)
        """For each load, when its element exists and may be used."""
        self._guards: dict[Node, int] = defaultdict(int)
        self._leaving: dict[Node, dict[Node, int]] = defaultdict(dict)
        self._failed = NEVER
        """When an assertion that has been carried out fails."""
        self._run()
        for site in (
            (*self.writes, *self._loads.values()) if self._comes_back or number in flow.parted else ()
        ):
            site.spacing = None
        for target, values in self._leaving.items():
            self.writes += [
                Access(target, value, when, writes=True) for value, when in self._leaves(target, values)
            ]
        self.writes = [site for site in (*self.writes, *self.puts) if site.when]
        self.enables = {site: self.logic.node(site.when) for site in self.writes}
        self.nodes = self._find_needs()
        self.reads = [
            Access(node.op.variable, node, self.needs[node])
            if isinstance(node.op, Read)
            else replace(self._loads[node], when=self.logic.both(self.needs[node], self._used[node]))
            for node in self.nodes
            if isinstance(node.op, Read | Fetch)
        ]

    def read(self, target: Node, when: int = ALWAYS) -> Node:
        if target in self.fixed or (target.low == target.high and not target.format):
            return target if target in self.fixed else ex.const(target.low)
        key = (target, when if target in self.split else ALWAYS)
        if key not in self._reads:
            self._reads[key] = target.on((), Read(target))
        return self._reads[key]

    def test(self, flag: Node, guard: int) -> int:
        """The predicate that `flag` is set. Its value matters while `guard` holds."""
        if flag.is_const or isinstance(flag.op, Holds):
            return flag.op.condition if isinstance(flag.op, Holds) else flag.low
        if plain := ex.inverted(flag):
            return self.logic.without(ALWAYS, self.test(plain, guard))
        self._guards[flag] = self.logic.either(self._guards[flag], guard)
        return self.logic.flag(flag)

    def _run(self) -> None:
        logic, flow = self.logic, self.flow
        starts = {
            cut: (number, state) for number, cuts in enumerate(flow.parts) for state, cut in enumerate(cuts)
        }
        state = self.read(self.state)
        bits = [self.test(ex.and_(ex.shr(state, n), 1), ALWAYS) for n in range(self.state.high.bit_length())]
        self._state_flags = set(logic.flags)
        ways: dict[int, list[tuple[int, Values]]] = defaultdict(list)
        for number, cut in enumerate(self.cuts):
            ways[cut].append((self._is(number, bits), {}))

        def go(place: int, when: int, values: Values) -> None:
            if when and place not in starts:
                ways[place].append((when, values))
            elif when:
                number, state = starts[place]
                live = flow.live[place] - self.fixed
                moves = [(target, value, when) for target, value in values.items() if target in live]
                if number == self.number:
                    self._comes_back |= not state
                    moves.append((self.state, ex.const(state), logic.without(when, self._is(state, bits))))
                else:
                    moves.append((self.part, ex.const(number), when))
                    moves += [(flow.states[number], ex.const(state), when)] * (
                        state > 0 or number in flow.revisited
                    )
                for target, value, way in moves:
                    leaving = self._leaving[target]
                    leaving[value] = logic.either(leaving.get(value, NEVER), way)

        for place in (place for place in flow.from_cuts(self.cuts) if ways[place]):
            when, values = self._merged(ways.pop(place), flow.live[place])
            if counter := flow.bodies.get(place):
                self.work[counter] = logic.either(self.work[counter], when)
            when = self._carry_out(place, when, values, go)
            go(place + 1, when, values)

    def _is(self, number: int, bits: list[int]) -> int:
        when = ALWAYS
        for place, bit in enumerate(bits):
            when = self.logic.both(when, bit) if number >> place & 1 else self.logic.without(when, bit)
        return when

    def _carry_out(self, place: int, when: int, values: Values, go: Go) -> int:
        """One statement. Gives the predicate under which the next one runs."""
        logic, each = self.logic, self.flow.code[place]

        def of(node: Node) -> Node:
            return ex.substitute(node, lambda v: values.get(v) or values.setdefault(v, self.read(v, when)))

        match each:
            case Assign():
                value = of(each.value)
                values[each.target] = ex.narrowed(value, *each.target.range) if each.value.args else value
            case Load():
                values[each.target] = self._load(each, tuple(map(of, each.subscripts)), of(each.when), when)
            case Store():
                if (mask := each.mask and of(each.mask)) is not ex.FALSE:
                    stores = logic.without(when, self._failed) if each.buffer.role is Role.TAIL else when
                    self._store(each, tuple(map(of, each.subscripts)), of(each.value), mask, stores)
            case Put():
                elements = times(of(each.rows), each.buffer.size // each.buffer.sizes[0])
                self.puts[Access(self.final[each.buffer], elements, when, writes=True)] = each.buffer
            case Assert():
                fails = logic.without(when, self.test(of(each.holds), when))
                self.faults += [(logic.node(fails), each.fault)] * bool(fails)
                self._failed = logic.either(self._failed, fails) if self.flow.yields else NEVER
            case Jump():
                taken = logic.both(when, self.test(of(each.when), when))
                moves = {target: of(value) for target, value in each.moves.items()}
                go(self.flow.places[each.to], taken, values | moves)
                return logic.without(when, taken)
        if isinstance(each, Assign | Load) and each.target.op.kind != UNNAMED:
            self.names[values[each.target]] = each.target.op.kind
        return when

    def _store(
        self, store: Store, subscripts: tuple[Node, ...], value: Node, mask: Node | None, when: int
    ) -> None:
        logic, banking, fills = self.logic, Banking.of(store.buffer), isinstance(store, WordStore)
        address = ex.mul(subscripts[0], banking.count) if fills else banking.address(subscripts)
        site = Access(
            store.buffer, value, when, True, address, None if fills else subscripts, store.line, mask
        )
        site.spacing = store.spacing
        for earlier in () if mask else self.writes:
            if (earlier.store, earlier.address, earlier.fills) == (site.store, address, fills):
                earlier.when = logic.without(earlier.when, when)
        self.writes.append(site)

    def _load(self, load: Load, subscripts: tuple[Node, ...], used: Node, when: int) -> Node:
        """What the buffer held before this step, unless the step has already stored there."""
        buffer, logic, banking = load.buffer, self.logic, Banking.of(load.buffer)
        # Steps from different cuts have a load each, so that each can be as late as suits it.
        starts = logic.perhaps(when, set(logic.tested(when)) - self._state_flags)
        address = banking.address(subscripts)
        same = (
            s
            for s in self._loads.values()
            if s.address is address and s.store is buffer and logic.overlap(s.when, starts)
        )
        read = next(same, None) or Access(
            buffer, buffer.element().on([address], Fetch(buffer)), when, False, address, subscripts, load.line
        )
        read.spacing = load.spacing if read.value not in self._loads or read.spacing is load.spacing else None
        value, read.when = read.value, logic.either(read.when, when)
        self._loads[value] = read
        if buffer.packing and (buffer.is_input or read.in_memory):
            # Nothing waits for a word that does not exist.
            for at, size in zip(subscripts, buffer.shape, strict=True):
                used = ex.and_(used, ex.and_(ex.less(-1, at), ex.less(at, ex.of_size(size))))
        self._used[value] = logic.either(self._used[value], logic.both(when, self.test(used, when)))
        for site in (site for site in self.writes if site.store is buffer and not site.differs(read)):
            if site.address and (both := logic.both(site.when, when)):
                low = (banking.count - 1).bit_length() * site.fills
                meets = ex.equal(ex.shr(site.address, low), ex.shr(address, low))
                hit = logic.both(site.when, self.test(meets, both))
                stored = site.value
                if site.mask and (packing := buffer.packing):
                    stored = ex.make(ops.Blend(packing.type.width, packing.lanes), site.mask, stored, value)
                value = ex.select(logic.node(logic.given(hit, when)), stored, value)
        return value

    def _merged(self, ways: list[tuple[int, Values]], live: set[Node]) -> tuple[int, Values]:
        logic, (when, values) = self.logic, ways[0]
        for other_when, other in ways[1:]:
            when, merged = logic.either(when, other_when), {}
            flag = logic.node(logic.given(other_when, when))
            for target in (target for target in values | other if target in live):
                yes, no = (each.get(target) or self.read(target, when) for each in (other, values))
                if yes is no or not yes.op == no.op == Read(target):
                    merged[target] = ex.select(flag, yes, no)
            values = merged
        return when, dict(values)

    def _leaves(self, target: Node, values: dict[Node, int]) -> Iterator[tuple[Node, int]]:
        """Each value that a variable may get, and when. Each has a write of its own, so an early one need not wait."""
        pending, found = [(-value.serial, value) for value in values], dict[Node, int]()
        heapq.heapify(pending)
        while pending:
            when = values.pop(value := heapq.heappop(pending)[1])
            # The variable keeps only its own bits, so a cut to that many or more changes nothing that it keeps.
            is_cut = isinstance(value.op, ops.Bits) and value.op.to.width >= target.width
            chosen = value.args[0] if is_cut else value
            if not isinstance(chosen.op, ops.Select):
                value = chosen if chosen.op == Read(target) else value
                found[value] = self.logic.either(found.get(value, NEVER), when)
                continue
            flag = self.test(chosen.args[0], when)
            ways = self.logic.both(when, flag), self.logic.without(when, flag)
            for part, way in zip(chosen.args[1:], ways, strict=True):
                leaf = ex.make(value.op, part) if is_cut else part
                if leaf not in values:
                    heapq.heappush(pending, (-leaf.serial, leaf))
                values[leaf] = self.logic.either(values.get(leaf, NEVER), way)
        return (pair for pair in found.items() if target.low < target.high and pair[0].op != Read(target))

    def _find_needs(self) -> list[Node]:
        logic, needs = self.logic, self.needs

        def need(node: Node | None, when: int) -> None:
            if node:
                needs[node] = logic.either(needs[node], when)

        for site in self.writes:
            need(site.address, site.when)
            need(site.value, site.when)
            need(site.mask, site.when)
        for flag, guard in (
            *self._guards.items(),
            (self.read(self.part), ALWAYS),
            (self.read(self.state), ALWAYS),
        ):
            need(flag, guard)
        nodes = ex.in_order([*needs, *self.enables.values(), *(flag for flag, _ in self.faults)])
        for node in (node for node in reversed(nodes) if not isinstance(node.op, Holds)):
            when = needs[node]
            if isinstance(node.op, ops.Select):
                chosen = self.test(node.args[0], when)
                need(node.args[0], when)
                need(node.args[1], logic.both(when, chosen))
                need(node.args[2], logic.without(when, chosen))
            else:
                for arg in node.args:
                    need(arg, when)
        return nodes
