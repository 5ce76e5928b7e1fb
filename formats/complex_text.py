"""Complex numbers in text: MATLAB's `1+2i` and `1 + 2i`, NumPy's `(1+2j)`, and a spreadsheet's `3-i`."""

import re
from dataclasses import replace

from tilewright.formats.choices import DataFile
from tilewright.formats.notes import note
from tilewright.formats.table import Table

_NUMBER = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?"
_COMPLEX = re.compile(rf"(?:([-+]?{_NUMBER})(?=[-+]))?\+?([-+]?)({_NUMBER})?[ijIJ]", re.ASCII)
_UNIT = re.compile(r"[-+.\d][ijIJ]\b")
_SPACED = re.compile(rf"(?<=[\d.]) +([-+]) +(?=(?:{_NUMBER})?[ijIJ]\b)")
_BRACKETED = re.compile(r"\( *([-+.,\deE]+[ijIJ]) *\)")


def tightened(text: str) -> str:
    """Without the spaces and brackets in complex numbers, so that each is one cell that starts like a number."""
    return _BRACKETED.sub(r"\1", _SPACED.sub(r"\1", text)) if _UNIT.search(text) else text


def is_complex(cell: str) -> bool:
    """A lone `i` does not count, as it is more often a name."""
    return len(cell) > 1 and cell[-1] in "ijIJ" and bool(_COMPLEX.fullmatch(cell))


def in_parts(source: DataFile, table: Table, wanted: bool) -> Table:
    """If the table has complex numbers, each cell as two: the real part, then the imaginary."""
    found = [
        (index, n) for index, row in enumerate(table.rows) for n, cell in enumerate(row) if is_complex(cell)
    ]
    if not found:
        return table
    if not wanted:
        index, n = found[0]
        raise table.error(index, f"{table.rows[index][n]!r} is complex, and real numbers are needed here.")
    rows, columns = table.rows, sorted({n for _, n in found})
    if len(rows) > 1 and len(columns) < table.width() and "columns" not in source.choices:
        if len(columns) > 1:
            choice = source.spelled(columns=",".join(map(str, columns)))
            raise table.error(0, f"only some columns are complex. Give {choice}, or :columns=all")
        note(f"{table.path}: only column {columns[0]} is complex, and the others were left out.")
        rows = [[row[columns[0]]] for row in rows]
    rows = [[part for cell in row for part in _parts(cell)] for row in rows]
    header = ["re", "im"] * (len(rows[0]) // 2) if table.header else []
    return replace(table, rows=rows, header=header, complex=True)


def _parts(cell: str) -> tuple[str, str]:
    if not (match := _COMPLEX.fullmatch(cell)):
        return cell, "0"
    return match[1] or "0", match[2] + (match[3] or "1")
