"""Tables of numbers in text, as people and spreadsheets save them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from itertools import chain, takewhile
from pathlib import Path

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.choices import ALL, DataFile
from tilewright.formats.layout import Array
from tilewright.formats.notes import note

Line = tuple[int, str]

_DECIMAL = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_HEX = re.compile(r"[-+]?0[xX][0-9a-fA-F]+")
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)
_BARE_HEX = re.compile(r"[@$]?[0-9a-fA-F][0-9a-fA-F_]*[hH]?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_STARTS_WITH_NUMBER = re.compile(r"""[\s"',;|]*[-+]?[.,]?\d""")
_STARTS_WITH_VALUE = re.compile(rf"{_STARTS_WITH_NUMBER.pattern}|\s*[-+]?(nan|inf)\b", re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')
_SHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_MISSING = {"nan", "inf", "infinity", "na", "n/a", "#n/a", "null", "none"}
_COMMENTS = ("#", "%", "//", "```")
_MOST_NOTES = 5
_SAMPLE = 1000
"""Rows that are enough to show how a file is written."""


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
    raw: bool = False
    """Whether the file gave patterns of bits, as in hexadecimal, and not quantities."""
    complex: bool = False
    """Whether each pair of columns was one column of complex numbers."""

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

    def chosen(self, source: DataFile) -> Table:
        """The columns that the user chose, in that order."""
        if source.choices.get("columns", ALL) == ALL:
            return self
        width = max(len(self.header), *map(len, self.rows))
        if self.separator is None:
            self.width()
        columns = source.picked("columns", width, self.header) or []
        rows = [[row[n] if n < len(row) else "" for n in columns] for row in self.rows]
        return replace(self, rows=rows, header=[])

    def numbers(self, *, finite: bool = True) -> Array:
        """All cells in one row: integers if every one is written as such, else floats.

        Without `finite`, they may be nan or inf.
        """
        cells = [cell for row in self.rows for cell in row]
        try:
            return _integers([int(cell) for cell in cells])
        except ValueError:
            pass
        doubtful = self._doubtful_mark(cells)
        values = [
            float(cell) if not finite and _NOT_FINITE.fullmatch(cell) else self._number(index, cell, doubtful)
            for index, row in enumerate(self.rows)
            for cell in row
        ]
        return _integers(values) if all(isinstance(v, int) for v in values) else np.array(values, np.float64)

    def is_hexadecimal(self) -> bool:
        """Whether the cells start with `0x`. Either all must, or none."""
        found = bool(_HEX.fullmatch(self.rows[0][0]))
        for index, row in enumerate(self.rows):
            if any(bool(_HEX.fullmatch(cell)) != found for cell in row):
                raise self.error(index, "some numbers are bits, with 0x, and some are values. Use one kind.")
        return found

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
            fix = "Write numbers such as -12 or 0.5, with no units or grouping."
            raise self.error(row, f"{what}. {fix}{' For hexadecimal, give :radix=16' * _all_hex([cell])}")
        if doubtful and doubtful in cell:
            if not _GROUPED.fullmatch(cell):
                raise self.error(row, f"{cell!r} has a comma, and other values a point. Use only one mark.")
            whole, fraction = cell.split(doubtful)
            raise self.error(row, f"{cell!r} is ambiguous. Write {whole}{fraction} or {whole}.{fraction}0.")
        return int(cell) if cell.lstrip("+-").isdigit() and len(cell) < 300 else float(cell.replace(",", "."))


def held_lines(path: Path, text: str) -> list[Line]:
    """The numbered lines that hold something. Empty rows among the data are noted, as values may be missing."""
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save the file as UTF-8.")
    held: list[Line] = []
    gap, gaps = 0, []
    for number, line in _records(text):
        if not (bare := line.strip().strip(' \t,;|"')):
            above = held[-1][1] if held else ""
            missing = _STARTS_WITH_NUMBER.match(above) and (
                line.strip(" ") or _DECIMAL.fullmatch(above.strip())
            )
            gap = gap or (number if missing or above.strip().isidentifier() else 0)
        elif not _is_comment(bare):
            # Under a lone name, an empty row is a missing value only in a file of one column.
            if gap and (_STARTS_WITH_NUMBER.match(held[-1][1]) or _DECIMAL.fullmatch(bare)):
                gaps.append(gap)
            held.append((number, line))
            gap = 0
    if gaps:
        note(f"{path}, line {gaps[0]}{_and_more(gaps)}: an empty row among the data was skipped.")
    return held


def _records(text: str) -> Iterator[Line]:
    """The numbered lines. A spreadsheet quotes a cell that has line breaks, and that stays in its row."""

    def joined(cell: re.Match[str]) -> str:
        whole = (
            text[cell.start() - 1 : cell.start()] in '\n,;|\t"'
            and text[cell.end() : cell.end() + 1] in '\n,;|\t"'
        )
        return cell[0].replace("\n", "\r") if whole else cell[0]

    number = 1
    for line in _QUOTED.sub(joined, text).split("\n"):
        yield number, line.replace("\r", " ")
        number += 1 + line.count("\r")


def parse(source: DataFile, lines: Sequence[Line]) -> Table:
    """The rows below any titles and header, in the chosen columns."""
    path, separator = source.path, _separator(line for _, line in lines)
    rows = [split(line, separator) for _, line in lines]
    first = next(
        (index for index in range(len(rows)) if not _is_preamble(rows[index : index + 2])), len(rows)
    )
    if "radix" not in source.choices and (word := _bare_hex(rows[first:], rows[:first])):
        raise InputError(
            f"{path}, line {next(n for n, line in lines if word in line)}: {word!r} and the other words look "
            f"hexadecimal. Give {source.spelled(radix=16)}, or :radix=10 if they are not."
        )
    if first == len(rows):
        raise InputError(
            f"{path} holds no row of numbers. Give one row a line, such as 1, 2, 3, "
            "and a complex number as two columns."
        )
    # A row of names has a cell for each column, even one that is empty. A title has some other count.
    cells = _QUOTED.sub("0", lines[first][1]).count(separator) + 1 if separator else 0
    header = rows[first - 1] if first and len(rows[first - 1]) in (len(rows[first]), cells) else []
    named = len(header) > 1 and all(cell.isidentifier() for cell in header) and not _all_hex(header)
    note_skipped(path, lines[: first - named])
    table = Table(path, rows[first:], [number for number, _ in lines[first:]], separator, header)
    if "columns" in source.choices:
        return table.chosen(source)
    check_columns(source, table, cells)
    # A column that is empty all the way down is only a margin.
    if margin := min(next((n for n, cell in enumerate(row) if cell), 0) for row in table.rows):
        note(f"{path}: the first column is empty, and was left out.")
        return replace(table, rows=[row[margin:] for row in table.rows], header=header[margin:])
    return table


def is_number(cell: str) -> bool:
    return bool(_DECIMAL.fullmatch(cell) or _HEX.fullmatch(cell))


def is_words(cells: Sequence[str]) -> bool:
    """Whether a column holds text, and not numbers in some other spelling, or marks for missing ones."""
    worded = (cell[0].isalpha() and cell.lower() not in (*_MISSING, "true", "false") for cell in cells)
    return bool(cells) and all(worded) and not _all_hex(cells)


def could_be_data(line: str) -> bool:
    return bool(re.search(r"\d", line)) or _all_hex(re.findall(r"""[^\s,;|"']+""", line))


def note_skipped(path: Path, lines: Sequence[Line]) -> None:
    for number, line in (doubtful := [each for each in lines if could_be_data(each[1])])[:_MOST_NOTES]:
        note(f"{path}, line {number}: {line.strip()[:40]!r} was taken for a title or header, and skipped.")
    if rest := doubtful[_MOST_NOTES:]:
        note(f"{path}, line {rest[0][0]}{_and_more(rest)}: skipped likewise, up to line {rest[-1][0]}.")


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
    sample = [_QUOTED.sub("0", line) for line in lines if _STARTS_WITH_VALUE.match(line)][-50:]
    text = "\n".join(line.strip() for line in sample).replace(",\t", ",")
    if re.search(r"\d,\d+ +[-+]?\d+,\d", text):
        return None
    return next((separator for separator in ";|\t," if separator in text), None)


def _and_more(places: Sized) -> str:
    return f" and {len(places) - 1:,} more" if len(places) > 1 else ""


def check_columns(source: DataFile, table: Table, cells: int) -> None:
    """Refuse, or note, the columns and rows that may not be data. The first row has `cells`, empty ones included."""
    path, data, header, width = table.path, table.rows, table.header, len(table.rows[0])
    others = source.spelled(columns=",".join(map(str, range(1, min(width, 9)))) + ",..." * (width > 9))
    numbered = len(data) > 1 and not data[0][0] and all(r[0] == str(n) for n, r in enumerate(data[1:]))
    if numbered or (len(header) > 1 and data[0][0] and header[0].lower() in ("", "index", "unnamed: 0")):
        raise table.error(0, f"the first column looks like row numbers. Remove it, or give {others}")
    if len(header) > width:
        raise table.error(0, f"column {header[width]!r} has no value. Fill it in, or remove it.")
    if any(header[: next((n for n, cell in enumerate(data[0]) if cell), 0)]):
        raise table.error(0, f"column {next(filter(None, header))!r} has no value. Fill it in, or remove it.")
    if cells > width:
        note(
            f"{path}, line {table.lines[0]}: the last column is empty, and was left out. A row has {width} values."
        )
    if (
        width > 1
        and len(data) > 3
        and any(all(r[0] == str(n) for n, r in enumerate(data, s)) for s in (0, 1))
    ):
        note(
            f"{path}: the first column counts the rows, and was read as data. To leave it out, give {others}"
        )
    if not header and len(data) > 1 < width and data[0] == list(map(str, range(width))):
        note(f"{path}, line {table.lines[0]}: this row counts the columns, and was read as data.")
    padded = re.compile(rf"\d{{{len(data[0][0])}}}")
    words = [cell for row in data[:_SAMPLE] for cell in row]
    if "radix" not in source.choices and all(map(padded.fullmatch, words)) and re.match(r"0\d", min(words)):
        note(
            f"{path} has words such as {min(words)}, read as decimal. If they are not, give :radix=16 or :radix=2"
        )


def _all_hex(cells: Sequence[str]) -> bool:
    return bool(cells) and all(map(_BARE_HEX.fullmatch, cells))


def _bare_hex(data: list[list[str]], above: list[list[str]]) -> str | None:
    """A word with a letter in it, if the rows look like those of a `$readmemh` file and not like a header."""
    heads = list(takewhile(_all_hex, reversed(above)))
    if not all(map(_all_hex, data)) or not (data or len(heads) > 1):
        return None
    words = [cell for row in data for cell in row]
    lengths = {len(cell) for cell in chain(words, *heads)}
    sure = len(heads) > 1 or (len(lengths) == 1 and lengths != {1})
    lettered = (cell for cell in chain(*heads[::-1], words) if not cell.isdigit())
    return next(lettered if sure else (cell for cell in words if not _DECIMAL.fullmatch(cell)), None)


def _is_comment(line: str) -> bool:
    return line.startswith(_COMMENTS) and not _SHEET_ERROR.match(line)


def _is_preamble(rows: list[list[str]]) -> bool:
    """Whether the first of `rows` is a heading, or a title that starts with a digit and stands above one."""
    worded = any(re.search(r"[^\W\d]{3}", cell) for cell in rows[0])
    return _is_heading(rows[0]) or (worded and _is_heading(rows[-1]))


def _is_heading(row: list[str]) -> bool:
    """Whether a row is words, and not data with a slip in it."""
    cells = [cell for cell in row if cell]
    if not cells or _STARTS_WITH_NUMBER.match(cells[0]) or cells[0].lower().lstrip("+-") in _MISSING:
        return False
    if _SHEET_ERROR.fullmatch(cells[0]):
        return False
    return 2 * sum(bool(_DECIMAL.fullmatch(cell)) for cell in cells) < len(cells) and any(
        map(str.isalpha, cells[0])
    )


def _integers(values: Sequence[float]) -> Array:
    try:
        return np.array(values, np.int64)
    except OverflowError:
        return np.array(values, object)
