"""Tables of numbers in text, as people and spreadsheets save them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.files import read_text
from tilewright.formats.layout import Array

Line = tuple[int, str]

_DECIMAL = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_HEX = re.compile(r"[-+]?0[xX][0-9a-fA-F]+")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_STARTS_WITH_NUMBER = re.compile(r"""[\s"',;|]*[-+]?[.,]?\d""")
_QUOTED = re.compile(r'"[^"]*"')
_MISSING = {"nan", "inf", "infinity", "na", "n/a", "#n/a", "null", "none"}
_COMMENTS = ("#", "%", "//", "```")


@dataclass(frozen=True)
class Table:
    """The data rows of a file, still as text."""

    path: Path
    rows: list[list[str]]
    lines: list[int]
    """The file's line number for each row."""
    separator: str | None
    """None for spaces."""
    header: list[str]
    """The row of names just above the data, if there is one."""

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {cause}")

    def width(self) -> int:
        """The count of columns, which every row must have."""
        width = len(self.rows[0])
        for index, row in enumerate(self.rows):
            if len(row) != width:
                raise self.error(
                    index, f"this row has {len(row)} values, and line {self.lines[0]} has {width}."
                )
        return width

    def numbers(self) -> Array:
        """All cells in one row: integers if every one is written as such, else floats."""
        cells = [cell for row in self.rows for cell in row]
        try:
            return _integers([int(cell) for cell in cells])
        except ValueError:
            pass
        doubtful = self._doubtful_mark(cells)
        values = [self._number(index, cell, doubtful) for index, row in enumerate(self.rows) for cell in row]
        return _integers(values) if all(isinstance(v, int) for v in values) else np.array(values, np.float64)

    def _doubtful_mark(self, cells: list[str]) -> str | None:
        """The comma or point, if it might group thousands in this file and not start a fraction."""
        commas, points = ([cell for cell in cells if mark in cell] for mark in ",.")
        if commas and (points or all(map(_GROUPED.fullmatch, commas))):
            return ","
        # Semicolons come from the places where a point groups thousands.
        return "." if self.separator == ";" and all(map(_GROUPED.fullmatch, points)) else None

    def _number(self, row: int, cell: str, doubtful: str | None) -> float:
        if _HEX.fullmatch(cell):
            return int(cell, 16)
        if not _DECIMAL.fullmatch(cell):
            what = f"{cell[:40]!r} is not a number" if cell else "a value is missing"
            raise self.error(row, f"{what}. Write numbers such as -12 or 0.5, with no units or grouping.")
        if doubtful and doubtful in cell:
            if not _GROUPED.fullmatch(cell):
                raise self.error(row, f"{cell!r} has a comma, and other values a point. Use only one mark.")
            whole, fraction = cell.split(doubtful)
            raise self.error(row, f"{cell!r} is ambiguous. Write {whole}{fraction} or {whole}.{fraction}0.")
        return int(cell) if cell.lstrip("+-").isdigit() and len(cell) < 300 else float(cell.replace(",", "."))


def read_table(path: str | Path) -> Array:
    """The numbers of a CSV or whitespace file, as (rows, columns).

    They are integers if every one is written as such, and else floats. Empty rows, comments, and titles or
    headers above the data are passed over. Anything else that is not a number raises `InputError`.
    """
    table = parse(Path(path), read_lines(Path(path)))
    return table.numbers().reshape(-1, table.width())


def read_lines(path: Path) -> list[Line]:
    """The numbered lines that hold something."""
    text = read_text(path).replace("\N{MINUS SIGN}", "-")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save the file as UTF-8.")
    return [
        (number, line)
        for number, line in enumerate(text.split("\n"), 1)
        if (bare := line.strip().strip(' \t,;|"')) and not _is_comment(bare)
    ]


def parse(path: Path, lines: Sequence[Line]) -> Table:
    separator = _separator(line for _, line in lines)
    rows = [split(line, separator) for _, line in lines]
    first = next((index for index in range(len(rows)) if not _is_preamble(rows[index : index + 2])), None)
    if first is None:
        raise InputError(
            f"{path} holds no row of numbers. Give one row a line, such as 1, 2, 3, "
            "and a complex number as two columns."
        )
    # A row of names has a cell for each column, even one that is empty. A title has some other count.
    cells = lines[first][1].count(separator) + 1 if separator else 0
    header = rows[first - 1] if first and len(rows[first - 1]) in (len(rows[first]), cells) else []
    data = rows[first:]
    # A column that is empty all the way down is only a margin.
    margin = min(next((n for n, cell in enumerate(row) if cell), 0) for row in data)
    if margin:
        data, header = [row[margin:] for row in data], header[margin:]
    table = Table(path, data, [number for number, _ in lines[first:]], separator, header)
    if word := _bare_hex(data, header):
        raise table.error(0, f"{word!r} and the other words look hexadecimal. Write 0x before each.")
    numbered = len(data) > 1 and not data[0][0] and all(r[0] == str(n) for n, r in enumerate(data[1:]))
    if numbered or (len(header) > 1 and (not header[0] or header[0].lower() in ("index", "unnamed: 0"))):
        raise table.error(0, "the first column looks like row numbers. Save the file without it.")
    if len(header) > len(data[0]):
        raise table.error(0, f"column {header[len(data[0])]!r} has no value. Fill it in, or remove it.")
    return table


def split(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip("\"'") for cell in line.split()]
    cells = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        if '"' in line
        else line.split(separator)
    )
    cells = [cell.strip().strip("'") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _separator(lines: Iterable[str]) -> str | None:
    sample = [_QUOTED.sub("0", line) for line in lines if _STARTS_WITH_NUMBER.match(line)][-50:]
    text = "\n".join(line.strip() for line in sample).replace(",\t", ",")
    if re.search(r"\d,\d+ +[-+]?\d+,\d", text):
        return None
    return next((separator for separator in ";|\t," if separator in text), None)


def _bare_hex(data: list[list[str]], header: list[str]) -> str | None:
    """A word with a letter in it, if all are hexadecimal digits and of one length, as for `$readmemh`."""
    shape = re.compile(f"[0-9a-fA-F]{{{max(len(data[0][0]), 2)}}}")
    if not all(shape.fullmatch(cell) for row in data for cell in row):
        return None
    return next((c for row in (header, *data) for c in row if shape.fullmatch(c) and not c.isdigit()), None)


def _is_comment(line: str) -> bool:
    return line.startswith(_COMMENTS) and not re.match(r"#(N/A|[A-Z/0]+[!?])", line)


def _is_preamble(rows: list[list[str]]) -> bool:
    """Whether the first of `rows` is a heading, or a title that starts with a digit and stands above one."""
    worded = any(re.search(r"[^\W\d]{3}", cell) for cell in rows[0])
    return _is_heading(rows[0]) or (worded and _is_heading(rows[-1]))


def _is_heading(row: list[str]) -> bool:
    """Whether a row is words, and not data with a slip in it."""
    cells = [cell for cell in row if cell]
    if not cells or _STARTS_WITH_NUMBER.match(cells[0]) or cells[0].lower().lstrip("+-") in _MISSING:
        return False
    return 2 * sum(bool(_DECIMAL.fullmatch(cell)) for cell in cells) < len(cells) and any(
        map(str.isalpha, cells[0])
    )


def _integers(values: Sequence[float]) -> Array:
    try:
        return np.array(values, np.int64)
    except OverflowError:
        return np.array(values, object)
