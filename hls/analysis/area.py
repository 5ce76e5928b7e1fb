"""The area of hardware, with no outside tool: its gates are packed into LUTs, and its other cells are counted."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from amaranth.hdl import Instance, Value
from amaranth.lib import wiring

from tilewright.hdl.sizes import ceil_div
from tilewright.hdl.verilog import Shared, Writer, definition_of, netlist, netlist_of
from tilewright.hls.analysis.gates import Gates, Kind
from tilewright.hls.targets import Area, Target

SHORTEST_SHIFT_REGISTER, LONGEST_SHIFT_REGISTER = 3, 32
"""The flip-flops in a row that one LUT stands for, where it can."""


class Outline(Writer):
    """Given to each `elaborate` as its platform. A kernel stands in for itself, if its area is `known`."""

    def __init__(self, known: Callable[[Any], Area] | None = None) -> None:
        self.known, self.areas = known, dict[str, Area]()

    def stand_in(self, component: wiring.Component, what: object) -> Instance:
        """An instance with the ports of `component`, and the area that is known of `what`."""
        assert self.known
        self.areas[name := f"outline{len(self.areas)}"] = self.known(what)
        ports = enumerate(component.signature.flatten(component))
        wires = [("i" if m.flow == wiring.In else "o", f"port{n}", Value.cast(v)) for n, (_, m, v) in ports]
        return Instance(name, *wires)


def area_of(component: wiring.Component, target: Target) -> Area:
    return sum(areas_by_name(component, target, Outline()).values(), Area())


def areas_by_name(component: wiring.Component, target: Target, outline: Outline) -> dict[str, Area]:
    """By the path of each register, memory and instance, with the logic that leads to it. That of outputs has none."""

    @functools.cache
    def of_shared(shared: Shared) -> Area:
        return sum(of(shared.component).values(), Area())

    def inner(instance: netlist.Instance) -> Area:
        if shared := definition_of(instance.module):
            return of_shared(shared)
        return outline.areas.get(instance.module, Area())

    def of(part: wiring.Component) -> dict[str, Area]:
        return _counted(Gates(netlist_of(part, outline), target, inner), target)

    return of(component)


def _readers(gates: Gates) -> list[int]:
    """How many read each part, of those that lead to an output."""
    counts, pending = [0] * len(gates.parts), list(gates.outputs)
    while pending:
        counts[number := pending.pop() >> 1] += 1
        if counts[number] == 1:
            pending += gates.parts[number].inputs
    return counts


def _cones(gates: Gates, readers: list[int], size: int) -> dict[int, set[int]]:
    """For each gate, the inputs of a LUT that ends in it.

    It first takes in the gates that nothing else reads. With the inputs that it then has to spare, it repeats others.
    """
    cones = {
        number: {literal >> 1 for literal in part.inputs}
        for number, part in enumerate(gates.parts)
        if part.kind is Kind.GATE and readers[number]
    }
    for number, cone in cones.items():
        for each in sorted((n for n in cone if n in cones), key=lambda n: len(cones[n])):
            if len(wider := cone - {each} | cones[each]) <= (size if readers[each] == 1 else len(cone)):
                cones[number] = cone = wider
    for number, cone in reversed(cones.items()):
        for each in sorted((n for n in cone if n in cones), key=readers.__getitem__):
            if len(wider := cone - {each} | cones[each]) <= size:
                cones[number] = cone = wider
    return cones


def _shift_registers(gates: Gates, readers: list[int]) -> dict[int, int]:
    """The LUTs that each flip-flop of a long row counts as."""
    parts, before, luts = gates.parts, dict[int, int](), dict[int, int]()
    for number, part in enumerate(parts):
        if readers[number] and part.shifts is not None:
            if parts[source := part.inputs[0] >> 1].shifts == part.shifts and readers[source] == 1:
                before[number] = source
    for last in before.keys() - before.values():
        row = [last]
        while row[-1] in before:
            row.append(before[row[-1]])
        if len(row) >= SHORTEST_SHIFT_REGISTER:
            luts |= dict.fromkeys(row, 0) | {last: ceil_div(len(row), LONGEST_SHIFT_REGISTER)}
    return luts


def _counted(gates: Gates, target: Target) -> dict[str, Area]:
    readers = _readers(gates)
    cones = _cones(gates, readers, target.lut_inputs)
    shifted = _shift_registers(gates, readers) if target.area({"SRL16E": 1}).luts else {}
    packed, ffs, fixed = defaultdict[str, int](int), defaultdict[str, int](int), defaultdict[str, Area](Area)
    seen, pending = set(), [(literal >> 1, "") for literal in gates.outputs]
    while pending:
        number, name = pending.pop()
        if number in seen:
            continue
        seen.add(number)
        part = gates.parts[number]
        name = part.name or name
        packed[name] += part.kind is Kind.GATE
        if number in shifted:
            fixed[name] += Area(luts=shifted[number])
        elif part.kind is Kind.FLOP:
            ffs[name] += 1
        elif part.cost.luts or part.cost.dsps or part.name:
            fixed[name] += part.cost
        pending += [(each, name) for each in cones.get(number) or (literal >> 1 for literal in part.inputs)]
    return {
        name: fixed[name] + Area(round(luts * target.lut_excess), ffs[name]) for name, luts in packed.items()
    }
