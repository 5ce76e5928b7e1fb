"""Gives each variable its range, and drops the assertions, branches and operations that ranges decide.

A variable that nothing bounds gets 64 bits. To outgrow them is a fault, unless only its low bits are ever used.
"""

from dataclasses import replace

from tilewright.hls.analysis.live_bits import live_bits
from tilewright.hls.analysis.ranges import WIDEST, Facts, Ranges, ranges_in
from tilewright.hls.analysis.uses import read_after, read_in, sources_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form, ops
from tilewright.hls.ir.form import (
    Assert,
    Assign,
    Body,
    Element,
    For,
    If,
    Load,
    Program,
    Statement,
    Store,
    While,
)
from tilewright.hls.ir.graph import ALL, Node, Range


def bound(program: Program) -> Program:
    return replace(program, body=_Bounder(program.body).body(program.body))


def _low_bits(body: Body) -> dict[Node, int]:
    """For each loop's variable of which only some low bits are used, how many."""
    roots: list[tuple[Node, int]] = []
    for each in form.walk(body):
        whole = each.subscripts if isinstance(each, Element) else form.effects_of(each)
        roots += [(node, ALL) for node in whole]
        roots += [(each.value, (1 << each.buffer.type.width) - 1)] if isinstance(each, Store) else []
    live = live_bits(roots, sources_in(body))
    return {
        t: live[t].bit_length()
        for loop in form.loops_in(body)
        for t in loop.first
        if not live[t] >> t.width - 1
    }


def _short_remainder(node: Node, dividend: Range) -> Node:
    """`node`, or if it is a remainder by a constant that goes into its `dividend` few times, some subtractions."""
    if not (isinstance(node.op, ops.Apply) and (node.op.name, node.op.identity) == ("remainder", None)):
        return node
    (rest, size), (low, high) = (node.args[0], node.args[1].low), dividend
    if not node.args[1].is_const or size <= 0 or low < -size or high >= 4 * size:
        return node
    chosen = ex.select(ex.less(rest, 0), ex.add(rest, size), rest) if low < 0 else rest
    for multiple in range(size, high + 1, size):
        chosen = ex.select(ex.less(rest, multiple), chosen, ex.sub(rest, multiple))
    return ex.narrowed(chosen, 0, size - 1)


class _Bounder:
    def __init__(self, body: Body) -> None:
        self.low_bits, self.reads = _low_bits(body), read_in(body)
        starts = {t: v.width for loop in form.loops_in(body) for t, v in loop.first.items() if v.is_const}
        self.ranges = Ranges.of(
            body, lambda target: max(WIDEST, self.low_bits.get(target, starts.get(target, 0)))
        )
        self.names = {
            old: ex.variable(old.op.kind, span, old.format) for old, span in self.ranges.spans.items()
        }

    def name(self, variable: Node) -> Node:
        return self.names.get(variable, variable)

    def folded(self, node: Node, facts: Facts, *, unwrap: bool = False) -> Node:
        """With `unwrap`, a cut that changes nothing here goes too. That keeps a subscript affine."""
        spans, copies = ranges_in(node, facts), dict[Node, Node]()
        for part, (low, high) in spans.items():
            if low == high and not part.format:
                copies[part] = ex.const(low)
            elif not part.args:
                copies[part] = self.name(part)
            elif unwrap and isinstance(part.op, ops.Bits) and spans[part.args[0]] == (low, high):
                copies[part] = copies[part.args[0]]
            else:
                rebuilt = ex.make(part.op, *(copies[arg] for arg in part.args))
                copies[part] = _short_remainder(rebuilt, spans[part.args[0]])
        return copies[node]

    def body(self, body: Body) -> Body:
        result: Body = []
        for statement in filter(self.ranges.before.__contains__, body):
            result += self.statement(statement, self.ranges.before[statement])
        return result

    def statement(self, each: Statement, facts: Facts) -> Body:
        if isinstance(each, Element):
            subscripts = tuple(self.folded(node, facts, unwrap=True) for node in each.subscripts)
            which, unlike = each.which and self.name(each.which), tuple(map(self.name, each.unlike))
            each = replace(each, subscripts=subscripts, which=which, unlike=unlike)
        match each:
            case Assign():
                return [Assign(self.name(each.target), self.folded(each.value, facts))]
            case Load():
                return [replace(each, when=self.folded(each.when, facts))]
            case Store() | form.Fill():
                return [replace(each, value=self.folded(each.value, facts))]
            case Assert():
                return [] if (holds := self.folded(each.holds, facts)).low else [Assert(holds, each.fault)]
            case If():
                no, yes = (self.ranges.given(each.test, value, facts) is not None for value in (0, 1))
                if not (yes and no):
                    return self.body(each.body if yes else each.otherwise)
                return [If(self.folded(each.test, facts), self.body(each.body), self.body(each.otherwise))]
            case form.Block():
                return [replace(each, body=self.body(each.body))]
            case While():
                return self.loop(each, facts)
        return [each]

    def loop(self, loop: While, facts: Facts) -> Body:
        checks, first = self.moves(loop, loop.first, facts, {})
        if loop not in self.ranges.ends:
            return [*checks, *(Assign(*move) for move in first.items())]
        body, following, excused = self.body(loop.body), dict[Node, Node](), dict[Node, Node]()
        if isinstance(loop, For) and loop.trips:
            # What the last iteration leaves for a next one need not fit.
            last = ex.equal(self.name(loop.counter), loop.start.low + (loop.trips - 1) * loop.step)
            capped = [target for target in loop.first if target in self.ranges.capped]
            excused = {t: last for t in capped if t not in read_after([loop], self.reads)}
        if (end := self.ranges.ends[loop]) is not None:
            ending, following = self.moves(loop, loop.following, end, excused)
            body += ending
        loop = replace(loop, body=body, first=first, following=following)
        if isinstance(loop, For):
            start, stop = self.folded(loop.start, facts), self.folded(loop.stop, facts)
            loop = replace(loop, counter=self.name(loop.counter), start=start, stop=stop)
        return [*checks, loop]

    def moves(
        self, loop: While, moves: dict[Node, Node], facts: Facts, excused: dict[Node, Node]
    ) -> tuple[Body, dict[Node, Node]]:
        """The assertions that each value fits its variable, and the new moves."""
        checks: Body = []
        new = {}
        for target, value in moves.items():
            new[self.name(target)] = self.folded(value, facts)
            if type := self.ranges.capped.get(target):
                new[self.name(target)] = ex.wrap(new[self.name(target)], type)
                holds = ex.or_(self.folded(ex.fits(value, type), facts), excused.get(target, 0))
                if target not in self.low_bits and not holds.low:
                    checks.append(Assert(holds, form.Fault(loop.line, form.outgrew(target.op.kind, type))))
        return checks, new
