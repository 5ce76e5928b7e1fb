"""Reads a Liberty file: each cell's area, pin loads and delay tables, in nanoseconds and picofarads."""

from __future__ import annotations

import gzip
import re
import zlib
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tilewright.errors import InputError
from tilewright.formats.files import MOST_TEXT_BYTES, read_text, reading

RISE, FALL = 0, 1
_TOKEN = re.compile(r'/\*.*?\*/|//[^\n]*|\\\s*\n|("[^"]*"|[(){}:;\n]|[^\s(){}:;,"\\]+)', re.DOTALL)
_SCALES = {"ps": 1e-3, "ns": 1.0, "ff": 1e-3, "pf": 1.0}
_SPECIAL = (
    "dont_use",
    "pad_cell",
    "always_on",
    "is_isolation_cell",
    "is_level_shifter",
    "switch_cell_type",
    "retention_cell",
)
_FIRST_AXIS = ("input_net_transition", "constrained_pin_transition")
_SECOND_AXIS = ("total_output_net_capacitance", "related_pin_transition")


@dataclass(frozen=True)
class DelayTable:
    """A delay by slew and load, or a setup time by the data's slew and the clock's."""

    first: list[float]
    second: list[float]
    rows: list[list[float]]

    def at(self, first: float, second: float) -> float:
        """Linear between the points, and beyond them."""
        (above, below, down), (left, right, across) = (
            _between(self.first, first),
            _between(self.second, second),
        )
        upper, lower = self.rows[above], self.rows[below]
        near = upper[left] + (upper[right] - upper[left]) * across
        return near + (lower[left] + (lower[right] - lower[left]) * across - near) * down


def _between(points: list[float], value: float) -> tuple[int, int, float]:
    if len(points) < 2:
        return 0, 0, 0.0
    high = bisect(points, value, 1, len(points) - 1)
    return high - 1, high, (value - points[high - 1]) / (points[high] - points[high - 1])


@dataclass(frozen=True)
class Arc:
    """From an edge of the pin `source` to an edge of the pin that holds the arc."""

    source: str
    cause: int
    effect: int
    delay: DelayTable
    slew: DelayTable
    clocked: bool


@dataclass
class Pin:
    """A pin, or all those of a bus."""

    load: list[float] = field(default_factory=lambda: [0.0, 0.0])
    """For a rising and for a falling edge."""
    arcs: list[Arc] = field(default_factory=list)
    setups: list[tuple[int, DelayTable]] = field(default_factory=list)


@dataclass(frozen=True)
class LibraryCell:
    area: float
    pins: dict[str, Pin]
    is_flop: bool
    is_gate: bool
    is_special: bool = False
    """Whether the library reserves it for pads or for power management, or says not to use it."""


@dataclass(frozen=True)
class Library:
    name: str
    text: str = field(repr=False)
    cells: dict[str, LibraryCell] = field(repr=False)

    @property
    def has_standard_cells(self) -> bool:
        return any(cell.is_flop or cell.is_gate for cell in self.cells.values())


@dataclass
class _Group:
    kind: str
    names: list[str]
    values: dict[str, list[str]] = field(default_factory=dict)
    groups: list[_Group] = field(default_factory=list)

    def get(self, key: str, default: str = "") -> str:
        return " ".join(self.values.get(key, [default]))

    def each(self, *kinds: str) -> Iterator[_Group]:
        return (group for group in self.groups if group.kind in kinds)


def read_library(path: Path) -> Library:
    text = _unpacked(path) if path.suffix.lower() == ".gz" else read_text(path)
    try:
        (library,) = _parse(text).each("library")
        reader = _LibertyReader(library)
        cells = {cell.names[0]: reader.cell(cell) for cell in library.each("cell")}
    except (ValueError, LookupError) as error:
        raise InputError(
            f"{path} is not a whole Liberty library. Give a file that begins with `library (NAME) {{`."
        ) from error
    if not any(pin.arcs for cell in cells.values() for pin in cell.pins.values()):
        raise InputError(
            f"{path} has no cell with delay tables. Give a library with `delay_model : table_lookup`."
        )
    return Library(library.names[0], text, cells)


def _unpacked(path: Path) -> str:
    try:
        with reading(path), gzip.open(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(MOST_TEXT_BYTES + 1)
    except (EOFError, zlib.error, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a whole gzip file of UTF-8 text: {error}.") from error
    if len(text) > MOST_TEXT_BYTES:
        raise InputError(
            f"{path} unpacks to more than {MOST_TEXT_BYTES:,} bytes. Give a library of fewer cells."
        )
    return text


def _parse(text: str) -> _Group:
    stack, words, inside = [_Group("", [])], list[str](), False
    statement: list[str] = []
    for token in filter(None, _TOKEN.findall(text)):
        if token in "()":
            inside = token == "("
        elif token == "{":
            kind, *names = words or statement
            stack[-1].values.pop(kind, None)
            stack[-1].groups.append(group := _Group(kind, names))
            stack, words = [*stack, group], []
        elif token in (";", "\n", "}"):
            if words and not inside:
                stack[-1].values[words[0]], statement, words = words[1:], words, []
            if token == "}":
                stack.pop()
        elif token != ":":
            words.append(token.strip('"'))
    (root,) = stack
    return root


def _numbers(text: str, scale: float) -> list[float]:
    return [float(number) * scale for number in text.replace(",", " ").replace("\\", " ").split()]


class _LibertyReader:
    def __init__(self, library: _Group) -> None:
        time, load = library.get("time_unit", "1ns"), library.get("capacitive_load_unit", "1 pf")
        self._ns, self._pf = (float(unit[:-2]) * _SCALES[unit[-2:].lower()] for unit in (time, load))
        self._templates = {template.names[0]: template for template in library.each("lu_table_template")}

    def cell(self, cell: _Group) -> LibraryCell:
        pins: dict[str, Pin] = {}
        for port in cell.each("pin", "bus"):
            for name in port.names:
                for part in (port, *port.each("pin")):
                    self._add(pins.setdefault(name, Pin()), part)
        is_gate = not any(cell.each("bus", "memory", "ff")) and any(
            pin.get("function") for pin in cell.each("pin")
        )
        special = any(cell.get(key, "false") != "false" for key in _SPECIAL)
        return LibraryCell(float(cell.get("area", "0")), pins, any(cell.each("ff")), is_gate, special)

    def _add(self, pin: Pin, group: _Group) -> None:
        for edge, word in enumerate(["rise", "fall"]):
            load = float(group.get(f"{word}_capacitance", group.get("capacitance", "0")))
            pin.load[edge] = max(pin.load[edge], load * self._pf)
            for timing in group.each("timing"):
                kind, tables = timing.get("timing_type", "combinational"), {t.kind: t for t in timing.groups}
                if kind.startswith("setup") and f"{word}_constraint" in tables:
                    pin.setups.append((edge, self._table(tables[f"{word}_constraint"])))
                if f"cell_{word}" not in tables or not (
                    kind.startswith("combinational") or kind.endswith("_edge")
                ):
                    continue
                delay = self._table(tables[f"cell_{word}"])
                slew = self._table(tables[f"{word}_transition"]) if f"{word}_transition" in tables else _ZERO
                causes = {"positive_unate": [edge], "negative_unate": [1 - edge]}.get(
                    timing.get("timing_sense")
                )
                causes = {"rising_edge": [RISE], "falling_edge": [FALL]}.get(kind, causes or [RISE, FALL])
                pin.arcs += [
                    Arc(source.partition("[")[0], cause, edge, delay, slew, kind.endswith("_edge"))
                    for source in timing.get("related_pin").split()
                    for cause in causes
                ]

    def _table(self, table: _Group) -> DelayTable:
        template = self._templates.get(table.names[0], _Group("", []))
        axes, order = [[0.0], [0.0]], []
        for number in (1, 2):
            if variable := template.get(f"variable_{number}"):
                order.append([variable in _FIRST_AXIS, variable in _SECOND_AXIS].index(True))
                points = table.get(f"index_{number}", template.get(f"index_{number}"))
                axes[order[-1]] = _numbers(points, self._pf if "capacitance" in variable else self._ns)
        values, (down, across) = _numbers(table.get("values"), self._ns), map(len, axes)
        steps = (1, down) if order[:1] == [1] else (across, 1)
        return DelayTable(
            axes[0],
            axes[1],
            [[values[r * steps[0] + c * steps[1]] for c in range(across)] for r in range(down)],
        )


_ZERO = DelayTable([0.0], [0.0], [[0.0]])
