"""The code round a loop whose iterations take turns, as threads.

A thread runs one step and leaves its variables in buffers. Its recurrence then has a whole round of turns to finish.
"""

from tilewright.hls.backends.pipelined.jumps import Instruction, Jump, Mark
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Assign, Buffer, For, Load, Place, Store, While
from tilewright.hls.ir.graph import Node, union
from tilewright.hls.values.types import Type

IDLE = ex.FALSE


def passing_counter(loop: For) -> Node:
    """A variable that can hold each value of the loop's counter, and the first one beyond."""
    low, high = loop.counter.range
    return ex.variable(loop.name, union(loop.start.range, (low, high), (low + loop.step, high + loop.step)))


class Threads:
    """`kept` has, for each inner loop at which steps start, the variables that a thread keeps there."""

    def __init__(self, loop: For, kept: dict[While, list[Node]]) -> None:
        self.loop, self.kept, last = loop, kept, loop.threads - 1
        self.place = ex.variable("place", (0, len(kept)))
        """Where the thread stopped: at which loop of `kept`, counted from 1."""
        variables = dict.fromkeys([self.place, *(node for nodes in kept.values() for node in nodes)])
        self.buffers = {
            node: Buffer(
                node.op.kind,
                node.type,
                (loop.threads,),
                loop.line,
                given_place=Place.REGISTERS if node is self.place else Place.RAM,
            )
            for node in variables
        }
        self.thread, self.quiet = ex.variable("thread", (0, last)), ex.variable("quiet", (0, last))
        """Whose turn it is, and how many threads in a row have had nothing to do."""
        short = (loop.trips or 0) < loop.threads
        self.last = ex.variable("last", (0, last)) if short else ex.const(last)
        self.lapped = ex.variable("lapped", (0, 1)) if short else ex.TRUE
        """The last thread that takes turns, and whether a round has ended. A short loop needs only some threads."""
        self.next = passing_counter(loop)
        self.resumes = {inner: Mark() for inner in kept}
        self.top, self.save, self.onward, self.end = Mark(), Mark(), Mark(), Mark()

    def entry(self) -> list[Instruction]:
        loop, places = self.loop, self.buffers[self.place]
        idle = [Store(places, (ex.const(number),), loop.line, IDLE) for number in range(loop.threads)]
        moves = dict.fromkeys([self.thread, self.quiet, self.lapped], ex.FALSE)
        return [
            *idle,
            self._again(ex.TRUE, moves | {self.next: loop.start, self.last: ex.const(loop.threads - 1)}),
        ]

    def _again(self, when: Node, moves: dict[Node, Node]) -> Jump:
        return Jump(self.top, when, {target: value for target, value in moves.items() if not target.is_const})

    def dispatch(self) -> list[Instruction]:
        """Each step takes up a thread where it stopped, or gives an idle one the next iteration."""
        loop, begin = self.loop, Mark()
        return [
            *(Load(buffer, (self.thread,), loop.line, node) for node, buffer in self.buffers.items()),
            *(Jump(resume, ex.equal(self.place, n)) for n, resume in enumerate(self.resumes.values(), 1)),
            Assign(loop.counter, ex.narrowed(self.next, *loop.counter.range)),
            Jump(begin, loop.is_within(self.next), {self.next: ex.add(self.next, loop.step)}),
            self._again(
                ex.inverse(self.lapped), {self.last: self.thread, self.thread: ex.FALSE, self.lapped: ex.TRUE}
            ),
            Jump(self.end, ex.equal(self.quiet, self.last)),
            Jump(self.onward, moves={self.quiet: ex.add(self.quiet, 1)}),
            begin,
        ]

    def pause(self, inner: While | None) -> Jump:
        """At the top of `inner`, or with None at the end of the body."""
        unused = (node for node in self.buffers if not inner or node not in self.kept[inner])
        moves = {node: ex.const(0 if node.format else node.low, node.format) for node in unused}
        moves[self.place] = ex.const(list(self.kept).index(inner) + 1) if inner else IDLE
        return Jump(self.save, moves=moves | {self.quiet: ex.FALSE})

    def finish(self) -> list[Instruction]:
        loop, following, ends = self.loop, ex.add(self.thread, 1), ex.equal(self.thread, self.last)
        following = following if self.last.is_const else ex.select(ends, 0, following)
        following = ex.wrap(following, Type.holding(0, loop.threads - 1))
        return [
            self.pause(None),
            self.save,
            *(Store(buffer, (self.thread,), loop.line, node) for node, buffer in self.buffers.items()),
            self.onward,
            self._again(ex.TRUE, {self.thread: following, self.lapped: ex.or_(self.lapped, ends)}),
            self.end,
        ]
