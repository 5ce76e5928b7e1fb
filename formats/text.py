"""A port's data, or a table, from text: CSV, whitespace, AMD's PLIO vector files, and memory files."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from tilewright.errors import InputError
from tilewright.formats import complex_text, memories, plio
from tilewright.formats.choices import DataFile
from tilewright.formats.columns import IMAGINARY, REAL, by_header
from tilewright.formats.files import read_text, replacing
from tilewright.formats.layout import Array, Layout
from tilewright.formats.notes import note
from tilewright.formats.table import Table, held_lines, parse

CHOICES = ("columns", "rows", "radix", "bits", "packed")
MEMORIES = (".coe", ".hex", ".mem", ".vmem", ".memh")
_PLIO_BITS = 32


def read_matrix(source: DataFile, bits: int | None, complex: bool) -> Array:
    """For `read_table`."""
    source.allow(CHOICES)
    port = Layout(rank=2, bits=bits) if bits else None
    table = _load(source, port, Layout(rank=2, complex=complex, name="taps"))[0]
    values = _matrix(source, table, table.numbers())
    return values.reshape(-1, 2) if table.complex and len(values) == 1 else values


def read(source: DataFile, layout: Layout) -> Array:
    check(source.path, layout)
    table, last_lines, ordered = _load(source, layout, layout)
    if layout.rank is not None:
        return _tensor(source, table, layout, ordered)
    source.allow([key for key in CHOICES if key != "rows"])
    words, ends, total = layout.words, [0], 0
    if not ordered and "columns" not in source.choices:
        table = _by_columns(source, table, layout)
    for index, (number, row) in enumerate(zip(table.lines, table.rows, strict=True), 1):
        total += len(row)
        if number in last_lines or index == len(table.rows):
            ends.append(total)
        elif len(row) != len(table.rows[0]):
            table.width()
    sizes = {stop - start for start, stop in pairwise(ends)}
    if len(sizes) > 1:
        raise InputError(
            f"{table.path} has packets of {min(sizes)} and of {max(sizes)} values. Make them equal."
        )
    values = _values(table, layout)
    _check_not_packed(source, table, values, layout)
    if ends[1] % words:
        raise table.error(-1, f"{ends[1]} values are not a whole number of tokens of {words}.")
    packets = values.reshape(len(ends) - 1, -1, *layout.token)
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
        packets = array.reshape(-1, tokens, layout.words)
    else:
        packets = array.reshape(1, len(array) if array.ndim else 1, -1)
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        for packet in packets:
            for index, row in enumerate(packet, 1):
                if len(packets) > 1 and index == len(packet):
                    file.write("TLAST\n")
                file.write(separator.join(map(str, row.tolist())) + "\n")
    return [path]


def _load(source: DataFile, layout: Layout | None, columns: Layout) -> tuple[Table, set[int], bool]:
    """The table, the lines that end packets, and whether the format says that values just follow each other.

    `layout` gives the width of words, where that is known, and `columns` which columns to look for.
    """
    path, last_lines = source.path, set[int]()
    text = read_text(path).replace("\N{MINUS SIGN}", "-")
    radix, ordered = source.number("radix", memories.RADIXES), True
    if memories.is_coe(path, text):
        table = memories.read_coe(source, text, layout).chosen(source)
    elif path.suffix.lower() in MEMORIES or radix not in (None, 10):
        table = memories.read_memory(source, text, layout).chosen(source)
        ordered = len(table.rows[0]) == 1
    else:
        lines = plain = held_lines(path, complex_text.tightened(text))
        if layout and layout.rank is None:
            plain, last_lines = plio.take_markers(plio.from_csv(path, lines))
        table, ordered = by_header(source, plain, columns) or parse(source, plain), plain != lines
        table = complex_text.in_parts(source, table, columns.complex)
        table = memories.decoded(table, source, 10, layout) if "bits" in source.choices else table
    if packed := source.number("packed", memories.WIDTHS):
        table, ordered = _unpacked(table, packed, layout or Layout()), True
    return table, last_lines, ordered


def _values(table: Table, layout: Layout) -> Array:
    """The table's numbers. For a float port, hexadecimal and binary words are the floats' bits."""
    values = table.numbers(finite=not layout.floats)
    if not layout.floats or not (table.raw or table.is_hexadecimal()):
        return values
    if (outside := (values < 0) | (values >= 1 << layout.bits)).any():
        raise InputError(
            f"{table.path} holds {values[outside][0]:#x}, which is not the {layout.bits} bits of a float."
        )
    return layout.from_bits(values)


def _matrix(source: DataFile, table: Table, values: Array) -> Array:
    if (rows := source.number("rows", range(1, len(values) + 1))) is None:
        return values.reshape(-1, table.width())
    if len(values) % rows:
        raise InputError(f"{table.path} has {len(values)} values, which do not make {rows} equal rows.")
    return values.reshape(rows, -1)


def _tensor(source: DataFile, table: Table, layout: Layout, ordered: bool) -> Array:
    values, rank = _matrix(source, table, _values(table, layout)), layout.rank or 0
    # One column that is as long as a network's vector is one input, as one row would be.
    if layout.batched and values.shape == (*layout.shape, 1):
        return values.ravel()
    if rank == 2 and ordered and "rows" not in source.choices:
        shape = " by ".join(map(str, values.shape))
        note(f"{table.path} was read as {shape}, a row a line. For N rows, give {source.spelled(rows='N')}")
    if rank < 2 and 1 not in values.shape and not ordered and source.choices.get("columns") != "all":
        raise table.error(
            0,
            f"this port takes one row or one column, not {len(values)} by {table.width()}. "
            f"Choose one, as in {source.spelled(columns=0)}, or take them row by row with :columns=all",
        )
    return values if rank == 2 else values.reshape(() if rank == 0 and values.size == 1 else -1)


def _by_columns(source: DataFile, table: Table, layout: Layout) -> Table:
    """Check that the columns suit a stream, and note how they were read if there is another way."""
    width, words, parts = len(table.rows[0]), layout.words, 1 + layout.complex
    several, by_channel = len(table.rows) > 1, layout.channels > 1 and width == words * layout.channels
    example = source.spelled(columns="0,1" if layout.complex and not table.complex else 0)
    choose = f"Choose columns, counted from 0, as in {example}"
    # PLIO files pack as many words on a line as the port is wide. Columns with names or commas mean more.
    packed = table.separator is None and (not table.header or width <= words)
    if not packed and (several or table.header) and words % width and not by_channel:
        raise table.error(0, f"a row has {width} values, and a token of this port has {words}. {choose}")
    if width % parts and (
        width > 1 or table.header or table.separator or table.path.suffix.lower() == ".csv"
    ):
        fix = f" {choose}" * (width > 1)
        raise table.error(
            0, f"complex samples need two columns each: the real part, then the imaginary.{fix}"
        )
    if width < parts:
        note(f"{table.path} has one column, which was read as real and imaginary parts in turn.")
    elif several and width > parts and not by_channel and (width != words or width == 2 * parts == 4):
        note(
            f"{table.path} has {width} columns, which were read as {width // parts} consecutive samples on each line, "
            f"as in a PLIO file. Are they separate signals? {choose}; or say :columns=all"
        )
    if not layout.complex or len(table.header) != width:
        return table
    order = []
    for n, (a, b) in enumerate(zip(table.header[::2], table.header[1::2], strict=True)):
        swapped = bool(IMAGINARY.search(a) and REAL.search(b) and not IMAGINARY.search(b))
        order += [2 * n + swapped, 2 * n + 1 - swapped]
        if not swapped and not (REAL.search(a) and IMAGINARY.search(b)) and n == 0:
            note(f"{table.path}: columns {a!r} and {b!r} were read as a real and an imaginary part.")
    if order == sorted(order):
        return table
    table.width()
    return replace(table, rows=[[row[n] for n in order] for row in table.rows])


def _unpacked(table: Table, packed: int, layout: Layout) -> Table:
    """Each word of `packed` bits as several values, the first from its low bits."""
    bits, values = layout.bits, table.numbers()
    if packed % bits:
        raise InputError(
            f"For {table.path}, packed must be a multiple of {bits}, such as {2 * bits}, not {packed}."
        )
    words, sign, rows = iter(values.tolist()), layout.signed << bits - 1, []
    for index, cells in enumerate(table.rows):
        row = [next(words) for _ in cells]
        if not all(isinstance(word, int) and -(1 << packed - 1) <= word < 1 << packed for word in row):
            raise table.error(index, f"packed words must be integers of {packed} bits.")
        rows.append(
            [str(((w >> n) + sign) % (1 << bits) - sign) for w in row for n in range(0, packed, bits)]
        )
    return replace(table, rows=rows, header=[], raw=True)


def _check_not_packed(source: DataFile, table: Table, values: Array, layout: Layout) -> None:
    """Say how to read integers that are too wide for the port, and might each hold several values."""
    if values.dtype.kind != "i" or layout.bits not in (8, 16):
        return
    if (wide := (values < -(1 << layout.bits - 1)) | (values >= 1 << layout.bits)).any():
        place = int(wide.argmax())
        raise table.error(
            min(place // len(table.rows[0]), len(table.rows) - 1),
            f"{values[place]} does not fit the port's {layout.bits} bits. If each number holds "
            f"{_PLIO_BITS // layout.bits} values, as in some PLIO files, give {source.spelled(packed=_PLIO_BITS)}",
        )
