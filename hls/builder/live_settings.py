"""New register values that reach the kernels while tokens flow. docs/dataflow.md says what users see.

A kernel that `Graph.follows` its registers takes them with each beat, from signals that one of these drives.
"""

import math
from collections.abc import Mapping

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream

from tilewright.hdl.streams import delayer, fired
from tilewright.hls.graph import flow_control
from tilewright.hls.graph.derived import Derived, at_once, side_by_side
from tilewright.hls.graph.graph import Edge, Graph, ancestors
from tilewright.hls.graph.node import Node, Ports
from tilewright.hls.graph.stream import Stream
from tilewright.hls.values.typed_register import TypedRegister

Followers = Mapping[Node, list[tuple[TypedRegister, Signal]]]
"""For each kernel, its registers and the signals on which it reads them."""


def from_ports(m: Module, graph: Graph, followers: Followers, written: Mapping[str, Value]) -> None:
    """Each kernel sees the ports as they were when its beat was taken, if that is a fixed time ago; or else now."""
    times, steady = flow_control.arrivals(graph), flow_control.in_step_from_ports(graph)
    later, chains = delayer(m, Value.cast(1)), dict[object, list[Value]]()
    for node, registers in followers.items():
        is_fixed = graph.is_unstalled and all(source.node in steady for source in node.inputs)
        for register, signal in registers:
            now = side_by_side(register, [at_once(word, written) for word in register.words])
            chain, age = (
                chains.setdefault((register.type, register.words), [now]),
                times[node] if is_fixed else 1,
            )
            while len(chain) <= age:
                chain.append(later(chain[-1], f"{signal.name}_s{len(chain)}"))
            m.d.comb += signal.eq(chain[age])


class Commit:
    """Hands the values of `live` to every kernel at one sample, with no stall. A pulse on `start` begins that.

    The first beat that has the new values is known by its number on each stream, so no beat carries a mark. Each kernel
    counts the beats that it takes, and loads its own copy of the values just before that one. `busy` is high from the
    cycle after `start` until all have, and the values must hold still meanwhile.
    """

    def __init__(
        self,
        m: Module,
        graph: Graph,
        ports: Mapping[Node, Ports],
        depths: Mapping[Edge, int],
        followers: Followers,
        live: Derived,
    ) -> None:
        self.m, self.ports, self.start = m, ports, Signal(name="commit")
        self._waits: list[Value] = []
        self._boundaries: dict[Stream, tuple[Value, Value]] = {}
        self._passes: dict[Node, Value] = {}
        before = ancestors(*followers)
        held = sum(n.latency + n.capacity + 4 for n in before) + sum(depths.values())
        self._bits = (held * math.prod(n.ratio[1] for n in before if n.ratio)).bit_length()
        defaults = {r.name: min(max(r.default, r.low), r.high) for r in graph.registers}
        for node, registers in followers.items():
            for register, signal in registers:
                width = register.type.width
                init = sum(
                    w.value(defaults) % (1 << width) << n * width for n, w in enumerate(register.words)
                )
                copy = Signal(len(signal), name=f"{signal.name}_committed", init=init)
                with m.If(self._passed(node)):
                    m.d.sync += copy.eq(live.bits(register))
                m.d.comb += signal.eq(copy)
        self.busy = Cat(self._waits).any()

    def _counted(self, step: Value, name: str, by: int = 1) -> Value:
        """A count that includes this cycle."""
        count = Signal(self._bits, name=name)
        self.m.d.sync += count.eq(following := (count + Mux(step, by, 0))[: self._bits])
        return following

    def _passed(self, node: Node) -> Value:
        """Pulses in the cycle by whose end `node` has taken its last beat with the old values."""
        if not node.inputs:
            return self.start
        if node not in self._passes:
            known, number = self._boundary(node.inputs[0])
            taken = self._counted(fired(self.ports[node][0][0]), f"{node.name}_taken")
            waits, passes = Signal(name=f"{node.name}_waits"), Signal(name=f"{node.name}_passes")
            self.m.d.comb += passes.eq((known | waits) & (taken == number))
            self.m.d.sync += waits.eq((known | waits) & ~passes)
            self._waits.append(waits)
            self._passes[node] = passes
        return self._passes[node]

    def _boundary(self, source: Stream) -> tuple[Value, Value]:
        """A pulse, and from then on the number of the first beat of `source` that has the new values."""
        node = source.node
        if node.inputs and (node.in_step or node.ratio == (1, 1)):
            return self._boundary(node.inputs[0])
        if source not in self._boundaries:
            inputs, outputs = self.ports[node]
            due = self._owed(node, inputs[0]) if node.ratio else self._offered(node, outputs[source.number])
            known, number = (
                self._passed(node),
                Signal(self._bits, name=f"{node.name}_boundary", reset_less=True),
            )
            with self.m.If(known):
                self.m.d.sync += number.eq(due)
            self._boundaries[source] = known, Mux(known, due, number)
        return self._boundaries[source]

    def _offered(self, node: Node, port: stream.Interface) -> Value:
        """The beats that it has put on offer."""
        stays = Signal(name=f"{node.name}_stays")
        self.m.d.sync += stays.eq(port.valid & ~port.ready)
        return self._counted(port.valid & ~stays, f"{node.name}_offered")

    def _owed(self, node: Node, port: stream.Interface) -> Value:
        """The beats that come of the whole groups that it has taken."""
        assert node.ratio
        place = Signal(range(node.ratio[0]), name=f"{node.name}_place")
        ends = place == node.ratio[0] - 1
        with self.m.If(fired(port)):
            self.m.d.sync += place.eq(Mux(ends, 0, place + 1))
        return self._counted(fired(port) & ends, f"{node.name}_owed", node.ratio[1])
