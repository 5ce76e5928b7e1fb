"""A port's data as CSV or whitespace text, which includes AMD's PLIO vector files."""

import math
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from tilewright.errors import InputError
from tilewright.formats.files import replacing
from tilewright.formats.layout import Array, Layout
from tilewright.formats.table import Line, Table, parse, read_lines

_TIMESTAMP = re.compile(r"\s*T\s+[\d.]+\s*[fpnum]?s\s*", re.IGNORECASE)
_IMAGINARY_FIRST = {("im", "re"), ("imag", "real"), ("imaginary", "real"), ("q", "i")}
_PLIO_HEADER = re.compile(r'[\s"]*CMD[\s"]*([,;\t])', re.IGNORECASE)


def read(path: Path, layout: Layout) -> Array:
    check(path, layout)
    lines = read_lines(path)
    if layout.rank is not None:
        return _tensor(parse(path, lines), layout.rank)
    lines, last_lines = _take_markers(_from_plio_csv(path, lines))
    table = parse(path, lines)
    words = math.prod(layout.token)
    # PLIO files pack as many words on a line as the port is wide. Columns with names or commas mean more.
    packed = table.separator is None and (not table.header or len(table.rows[0]) <= words)
    if not packed and len(table.rows) > 1 and words % table.width():
        raise table.error(
            0,
            f"a row has {table.width()} values, and a token of this port has {words}. Give one token a row.",
        )
    if layout.complex and len(table.rows[0]) % 2 and (table.header or path.suffix.lower() == ".csv"):
        raise table.error(0, "complex samples need two columns each: the real part, then the imaginary.")
    if layout.complex and tuple(name.lower() for name in table.header) in _IMAGINARY_FIRST:
        table = replace(table, rows=[row[::-1] for row in table.rows])
    for index, row in enumerate(table.rows[:-1]):
        if len(row) != len(table.rows[0]) and table.lines[index] not in last_lines:
            table.width()
    ends, total = [0], 0
    for number, row in zip(table.lines, table.rows, strict=True):
        total += len(row)
        if number in last_lines or number == table.lines[-1]:
            ends.append(total)
    sizes = {stop - start for start, stop in pairwise(ends)}
    if len(sizes) > 1:
        raise InputError(f"{path} has packets of {min(sizes)} and of {max(sizes)} values. Make them equal.")
    if ends[1] % words:
        raise table.error(-1, f"{ends[1]} values are not a whole number of tokens of {words}.")
    packets = table.numbers().reshape(len(ends) - 1, -1, *layout.token)
    return packets[0] if len(packets) == 1 else packets


def check(path: Path, layout: Layout) -> None:
    if layout.video or (layout.rank or 0) > 2:
        kinds = ".npy or .png" if layout.video else ".npy"
        raise InputError(f"{path} is text, which cannot hold this port's shape. Use a {kinds} file.")


def write(path: Path, array: Array, layout: Layout) -> list[Path]:
    """One row of a matrix, or one token of a stream, on each line. TLAST parts several packets."""
    separator = {".csv": ",", ".tsv": "\t"}.get(path.suffix.lower(), " ")
    if layout.rank is None:
        tokens = array.shape[array.ndim - len(layout.token) - 1]
        packets = array.reshape(-1, tokens, math.prod(layout.token))
    else:
        packets = array.reshape(1, len(array), -1)
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        for packet in packets:
            for index, row in enumerate(packet, 1):
                if len(packets) > 1 and index == len(packet):
                    file.write("TLAST\n")
                file.write(separator.join(map(str, row.tolist())) + "\n")
    return [path]


def _tensor(table: Table, rank: int) -> Array:
    values = table.numbers().reshape(-1, table.width())
    if rank < 2 and 1 not in values.shape:
        raise table.error(0, f"this port takes one row or one column, not {len(values)} by {table.width()}.")
    return values if rank == 2 else values.ravel()


def _take_markers(lines: list[Line]) -> tuple[list[Line], set[int]]:
    """The lines without PLIO's timestamps and TLAST marks, and the numbers of those that end a packet."""
    kept, last_lines, marked = [], set(), False
    for number, line in lines:
        if line.strip(' \t,;"').upper() == "TLAST":
            marked = True
        elif not _TIMESTAMP.fullmatch(line):
            kept.append((number, line))
            if marked:
                last_lines.add(number)
            marked = False
    return kept, last_lines


def _from_plio_csv(path: Path, lines: list[Line]) -> list[Line]:
    """Rewrite PLIO's CSV form, with its CMD, D, TLAST and TKEEP columns, as its text form."""
    found = next(((n, m) for n, (_, line) in enumerate(lines[:10]) if (m := _PLIO_HEADER.match(line))), None)
    if not found:
        return lines
    (_, names), *rows = [
        (number, [cell.strip(' \t"').upper() for cell in line.split(found[1][1])])
        for number, line in lines[found[0] :]
    ]
    plain = []
    for number, cells in rows:
        named = dict(zip(names, cells, strict=False))
        if cells[0].partition(":")[0] in ("STALL", "COMMENT"):
            continue
        data = [cell for name, cell in zip(names, cells, strict=False) if name == "D"]
        if cells[0] not in ("DATA", "DATA:1") or not any(data):
            raise InputError(
                f"{path}, line {number}: write each beat as DATA and its values, not {cells[0]!r}."
            )
        if named.get("TKEEP", "") not in ("", "-1") and len(data) == names.count("D") and all(data):
            raise InputError(
                f"{path}, line {number}: TKEEP is {named['TKEEP']}. Write -1, and leave dead values empty."
            )
        plain += [(number, "TLAST")] * (named.get("TLAST") == "1") + [(number, " ".join(data))]
    return plain
