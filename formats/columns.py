"""Finds the data in a table that also has other columns, such as notes or times, by the table's header."""

import re
from collections.abc import Sequence

from tilewright.formats import complex_text
from tilewright.formats.choices import DataFile
from tilewright.formats.layout import Layout
from tilewright.formats.notes import note
from tilewright.formats.table import Line, Table, check_columns, is_number, is_words, note_skipped, split

REAL = re.compile(r"(^|[^a-z])(i|re|real|in.?phase)([^a-z]|$)", re.IGNORECASE)
IMAGINARY = re.compile(r"(^|[^a-z])(q|im|imag|imaginary|quadrature)([^a-z]|$)", re.IGNORECASE)
_NOTES = re.compile(r"(note|comment|remark|description)s?", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|(sum|mean|average):?", re.IGNORECASE)
_TIME = re.compile(r"\d+[-/.]\d+[-/.]\d+|\d+:\d\d")
_MOST_TITLES, _SAMPLE = 100, 1000


def by_header(source: DataFile, lines: Sequence[Line], layout: Layout) -> Table | None:
    """The data's columns alone, or None unless a header sets them apart from others.

    The header also gives the separator, since a note may hold any punctuation, and may come first in its row.
    """
    for index, (_, line) in enumerate(lines[:_MOST_TITLES]):
        separator = next((mark for mark in ";|\t," if mark in re.sub(r'"[^"]*"', "", line)), None)
        header = split(line, separator)
        if all(map(_is_value, header)):
            break
        if len(header) < 2 or any(map(_is_value, header)):
            continue
        sample = [split(text, separator) for _, text in lines[index + 1 : index + _SAMPLE]]
        # A row of units may stand between the names and the data.
        units = bool(sample) and not any(map(_is_value, sample[0])) and not _parts(sample[0], layout)
        if not (sample := sample[units:]) or not any(map(_is_value, sample[0])):
            continue
        kept = _chosen(source, header) if "columns" in source.choices else _data(header, sample, layout)
        if not kept or not any(_is_value(_cell(sample[0], n)) for n in kept):
            continue
        # With spaces between cells, a title looks like a header, and a note of several words like several cells.
        if separator is None and all(map(_is_value, sample[0])):
            continue
        note_skipped(source.path, [*lines[:index], *lines[index + 1 : index + 1 + units]])
        return _table(source, lines[index + 1 + units :], separator, header, kept)
    return None


def _table(
    source: DataFile, lines: Sequence[Line], separator: str | None, header: list[str], kept: list[int]
) -> Table:
    rows, numbers = [split(text, separator) for _, text in lines], [number for number, _ in lines]
    names = [header[n] for n in kept]
    table = Table(source.path, [[_cell(row, n) for n in kept] for row in rows], numbers, separator, names)
    for index, row in enumerate(rows):
        # Only a last column of words can run over without moving the data's cells.
        if len(row) > len(header) and (len(header) - 1 in kept or _is_value(row[len(header) - 1])):
            raise table.error(index, f"this row has {len(row)} values, and the header {len(header)} names.")
    if len(rows) > 1 and _SUMMARY.fullmatch(label := _cell(rows[-1], 0)):
        raise table.error(-1, f"{label!r} looks like a summary of the rows above it. Remove the row.")
    if "columns" not in source.choices:
        if others := [repr(name) for n, name in enumerate(header) if n not in kept]:
            note(f"{source.path}: the data is under {', '.join(names)}. Left out: {', '.join(others)}.")
        check_columns(source, table, 0)
    return table


def _chosen(source: DataFile, header: list[str]) -> list[int] | None:
    """The user's choice, if it is by names in this row."""
    wanted = {name.strip().lower() for name in source.choices["columns"].split(",")}
    known = wanted <= {name.lower() for name in header}
    return source.picked("columns", len(header), header) if known else None


def _data(header: list[str], rows: list[list[str]], layout: Layout) -> list[int] | None:
    if parts := _parts(header, layout):
        # Several pairs are the values of one token, or its channels, if the port has room for them all.
        paired = all(REAL.search(name) or IMAGINARY.search(name) for name in header)
        if not (paired and layout.rank is None and len(header) <= layout.words * layout.channels):
            return parts
    kept = [n for n, name in enumerate(header) if not _holds_notes(name, [_cell(row, n) for row in rows])]
    return kept if len(kept) < len(header) else None


def _parts(header: list[str], layout: Layout) -> list[int] | None:
    """For complex data, the one column that is most plainly named as its real part, and that of its imaginary."""

    def plainness(name: str, part: re.Pattern[str]) -> tuple[bool, ...]:
        whole, own = bool(part.fullmatch(name)), layout.name.lower() in re.split(r"[\W_]+", name.lower())
        # Beside `re`, a lone `i` is an index.
        return bool(part.search(name)), whole and len(name) > 1, own, whole

    found = []
    for part in (REAL, IMAGINARY) if layout.complex and header else ():
        ranks = [plainness(name, part) for name in header]
        if max(ranks)[0] and ranks.count(max(ranks)) == 1:
            found.append(ranks.index(max(ranks)))
    return found if len(set(found)) == 2 else None


def _holds_notes(name: str, cells: list[str]) -> bool:
    filled = list(filter(None, cells))
    return (
        bool(_NOTES.fullmatch(name)) or is_words(filled) or (bool(filled) and all(map(_TIME.match, filled)))
    )


def _is_value(cell: str) -> bool:
    return is_number(cell) or complex_text.is_complex(cell)


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""
