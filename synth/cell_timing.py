"""Static timing of a netlist of library cells, with an ideal clock and no wires."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter

from tilewright.formats.documents import Json
from tilewright.synth.blocks import bits_of
from tilewright.synth.liberty import FALL, RISE, Arc, DelayTable, LibraryCell


@dataclass(frozen=True, slots=True)
class Arrival:
    """The latest edge of one direction on a net, and the one that caused it."""

    ns: float
    bit: int
    before: "Arrival | None" = None


def slowest_path(
    module: Json, library: Mapping[str, LibraryCell], period_ns: float
) -> tuple[float, list[Arrival]]:
    """The shortest period that the flat `module` of Yosys's JSON meets, and the path that sets it.

    Ports, and the pins of a cell that `library` lacks, change at the clock's edge and need no setup time. A cell that
    answers to the falling edge does so after half of `period_ns`.
    """
    loads: dict[int, list[float]] = defaultdict(lambda: [0.0, 0.0])
    drivers: dict[int, list[tuple[Arc, int | None]]] = defaultdict(list)
    ends: list[tuple[int, tuple[int, DelayTable] | None]] = [
        (bit, None)
        for port in module["ports"].values()
        if port["direction"] == "output"
        for bit in port["bits"]
    ]
    for cell in module["cells"].values():
        if cell["type"] not in library:
            ends += [(bit, None) for bit in bits_of(cell, "input")]
            continue
        wires = {
            port: [bit for bit in bits if isinstance(bit, int)] for port, bits in cell["connections"].items()
        }
        for port, pin in library[cell["type"]].pins.items():
            for bit in wires.get(port, ()):
                loads[bit][RISE] += pin.load[RISE]
                loads[bit][FALL] += pin.load[FALL]
                ends += [(bit, setup) for setup in pin.setups]
                for arc in pin.arcs:
                    drivers[bit] += (
                        [(arc, None)] if arc.clocked else [(arc, b) for b in wires.get(arc.source, ())]
                    )

    slews: dict[int, list[float]] = {}
    arrivals: dict[int, list[Arrival]] = {}
    needs = {bit: {source for _, source in arcs if source is not None} for bit, arcs in drivers.items()}
    for bit in TopologicalSorter(needs).static_order():
        slew, latest = slews[bit], arrivals[bit] = [0.0, 0.0], [Arrival(0.0, bit)] * 2
        for arc, source in drivers.get(bit, ()):
            before = None if source is None else arrivals[source][arc.cause]
            conditions = 0.0 if source is None else slews[source][arc.cause], loads[bit][arc.effect]
            ns = (before.ns if before else arc.cause * period_ns / 2) + arc.delay.at(*conditions)
            slew[arc.effect] = max(slew[arc.effect], arc.slew.at(*conditions))
            if ns > latest[arc.effect].ns:
                latest[arc.effect] = Arrival(ns, bit, before)

    needed = [
        (arrivals[bit][edge].ns + (setup[1].at(slews[bit][edge], 0.0) if setup else 0.0), arrivals[bit][edge])
        for bit, setup in ends
        if bit in arrivals
        for edge in ([setup[0]] if setup else [RISE, FALL])
    ]
    period, last = max(needed, key=lambda end: end[0])
    path = [last]
    while path[-1].before:
        path.append(path[-1].before)
    return period, path[::-1]
