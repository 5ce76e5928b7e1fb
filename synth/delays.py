"""Register-to-register paths, from the delays that nextpnr writes as SDF."""

import re
from collections import defaultdict
from collections.abc import Iterable
from graphlib import TopologicalSorter
from typing import NamedTuple

Pin = tuple[str, str]
_DELAYS = re.compile(r":(-?[\d.]+)\)")
_CHECK = re.compile(r"\(\w+ (\S+)\) \(\w+ (\S+)\) \([^:]*:[^:]*:(-?[\d.]+)\)")


class Hop(NamedTuple):
    """A wire and the cell that it leads to, in nanoseconds.

    A path's first hop has no wire and enters by the clock. Its last has no way out, and `logic` is the setup.
    """

    cell: str
    kind: str
    enters: str
    leaves: str
    wire: float
    logic: float


class Delays:
    """The slowest path into each register input."""

    def __init__(self, sdf: Iterable[str]) -> None:
        self._kinds: dict[str, str] = {}
        self._setups: dict[Pin, float] = {}
        arcs: dict[Pin, list[tuple[Pin, float]]] = defaultdict(list)
        clocks: set[Pin] = set()
        cell = kind = ""
        for line in sdf:
            word, _, rest = line.strip().replace("\\", "").partition(" ")
            if word == "(CELLTYPE":
                kind = rest.strip('")')
            elif word == "(INSTANCE":
                cell = rest[:-1]
                self._kinds[cell] = kind
            elif word in ("(INTERCONNECT", "(IOPATH"):
                start, end, values = rest.split(" ", 2)
                pins = ((cell, start), (cell, end)) if word == "(IOPATH" else (_pin(start), _pin(end))
                arcs[pins[1]].append((pins[0], max(map(float, _DELAYS.findall(values))) / 1000))
                if word == "(IOPATH" and "CLK" in start:
                    clocks.add(pins[0])
            elif word == "(SETUPHOLD" and (check := _CHECK.match(rest)):
                self._setups[cell, check[1]] = float(check[3]) / 1000
                clocks.add((cell, check[2]))
        self._arrival: dict[Pin, tuple[float, Pin | None]] = dict.fromkeys(clocks, (0.0, None))
        order = {pin: [source for source, _ in into] for pin, into in arcs.items() if pin not in clocks}
        for pin in TopologicalSorter(order).static_order():
            timed = [(self._arrival[s][0] + ns, s) for s, ns in arcs.get(pin, ()) if s in self._arrival]
            if timed and pin not in clocks:
                self._arrival[pin] = max(timed)

    def ends(self) -> list[tuple[float, Pin]]:
        """Each register input with the period that it needs, the slowest first."""
        timed = (pin for pin in self._setups if pin in self._arrival)
        return sorted(((self._arrival[pin][0] + self._setups[pin], pin) for pin in timed), reverse=True)

    def path(self, end: Pin) -> list[Hop]:
        pins = [end]
        while earlier := self._arrival[pins[-1]][1]:
            pins.append(earlier)
        pins.reverse()
        times = [self._arrival[pin][0] for pin in pins]
        pins.append((end[0], ""))
        times.append(times[-1] + self._setups[end])
        hops = []
        for index in range(0, len(pins) - 1, 2):
            (cell, enters), (_, leaves) = pins[index : index + 2]
            wire = times[index] - times[max(index - 1, 0)]
            hops.append(Hop(cell, self._kinds[cell], enters, leaves, wire, times[index + 1] - times[index]))
        return hops


def _pin(text: str) -> Pin:
    cell, _, port = text.rpartition("/")
    return cell, port
