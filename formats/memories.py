"""Files that fill a memory: Xilinx's `.coe`, and those of Verilog's `$readmemh` and `$readmemb`."""

import re
from dataclasses import replace
from pathlib import Path

from tilewright.errors import InputError
from tilewright.formats.choices import DataFile
from tilewright.formats.files import replacing
from tilewright.formats.layout import Array, Layout
from tilewright.formats.notes import note
from tilewright.formats.table import Line, Table, could_be_data

RADIXES = (2, 8, 10, 16)
WIDTHS = range(1, 4097)
_RADIX_KEYS = ("radix", "memory_initialization_radix")
_DATA_KEYS = ("coefdata", "memory_initialization_vector", "memdata", "pattern", "branch_length_vector")
_KNOWN_KEY = rf"[ \t]*(?:{'|'.join((*_RADIX_KEYS, *_DATA_KEYS, 'coefficient_width'))})\s*="
_COE = re.compile(r"^[ \t]*(coefdata|memory_initialization_vector|memdata)\s*=", re.IGNORECASE | re.MULTILINE)
_VERILOG_COMMENT = re.compile(r"(//|#)[^\n]*|/\*.*?\*/", re.DOTALL)


def is_coe(path: Path, text: str) -> bool:
    return path.suffix.lower() == ".coe" or bool("=" in text and _COE.search(text.replace(";", "\n")))


def read_coe(source: DataFile, text: str, layout: Layout | None) -> Table:
    """The vector of a COE file. `layout` gives the words' width where the file and the user do not."""
    path, found = source.path, _statements(source.path, text)
    vectors = [key for key in found if key in _DATA_KEYS]
    if len(vectors) != 1:
        raise InputError(f"{path} must have one vector, such as coefdata = 1, 2, 3; and has {len(vectors)}.")
    vector = [(number, line) for number, line in found.pop(vectors[0]) if line.strip()]
    values = {key: " ".join(line for _, line in lines).strip() for key, lines in found.items()}
    radixes = {values.pop(key) for key in _RADIX_KEYS if key in values}
    radixes |= {source.choices["radix"]} if "radix" in source.choices else set()
    if len(radixes) != 1 or not radixes <= set(map(str, RADIXES)):
        given = " and ".join(sorted(radixes)) or "none"
        raise InputError(f"{path} must have one radix of 2, 8, 10 or 16, as in radix = 10; and has {given}.")
    if width := values.pop("coefficient_width", None):
        source = replace(source, choices={"bits": width} | source.choices)
    if values:
        note(f"{path}: these keywords have no effect here: {', '.join(values)}.")
    if gap := re.search(r"(^|,)\s*,", joined := "\n".join(line for _, line in vector)):
        raise InputError(
            f"{path}, line {vector[joined.count(chr(10), 0, gap.end())][0]}: a value is missing."
        )
    table = _table(path, [(number, line.replace(",", " ").split()) for number, line in vector])
    if layout is None and vectors == ["coefdata"] and radixes != {"10"}:
        layout = Layout(bits=_written_bits(table, int(min(radixes))))
        if "bits" not in source.choices:
            note(
                f"{path} gives no coefficient_width, so its words were read as {layout.bits}-bit two's complement."
            )
    return decoded(table, source, int(min(radixes)), layout)


def read_memory(source: DataFile, text: str, layout: Layout | None) -> Table:
    """The words of a `$readmemh` file, in the order of their addresses."""
    path, radix = source.path, source.number("radix", RADIXES) or 16
    if text.lstrip().startswith(":"):
        raise InputError(f"{path} is Intel HEX. Save plain hexadecimal words, as $readmemh takes them.")
    bare = _VERILOG_COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text)
    lines = [(n, line.replace(",", " ").split()) for n, line in enumerate(bare.split("\n"), 1)]
    if gap := re.search(r"(^|,)[ \t]*,", bare, re.MULTILINE):
        raise InputError(f"{path}, line {bare.count(chr(10), 0, gap.end()) + 1}: a value is missing.")
    table = _table(path, _by_address(path, lines) if "@" in bare else lines)
    if "radix" not in source.choices and all(re.fullmatch("[01_]{4,}", c) for row in table.rows for c in row):
        note(
            f"{path} has only 0 and 1, and was read as hexadecimal. For binary, give {source.spelled(radix=2)}"
        )
    return decoded(table, source, radix, layout)


def decoded(table: Table, source: DataFile, radix: int, layout: Layout | None) -> Table:
    """`table` in decimal. Words of another radix, or of a stated width, are two's complement for a signed port."""
    stated = source.number("bits", WIDTHS) or source.number("packed", WIDTHS)
    bits = stated or (layout.bits if layout and radix != 10 else None)
    signed = layout.signed if layout else bool(stated)
    if radix == 10 and (bits is None or (layout and layout.floats) or table.numbers().dtype.kind == "f"):
        return table
    written, rows = _written_bits(table, radix), []
    for index, row in enumerate(table.rows):
        words = [_word(table, index, cell, radix) for cell in row]
        for cell, word in zip(row, words, strict=True):
            if bits and not -(1 << bits - 1) <= word < 1 << bits:
                raise table.error(
                    index,
                    f"{cell!r} has more than {bits} bits. If the words are wider, give {source.spelled(bits=written)}; "
                    f"if each holds several values, {source.spelled(packed=written)}; if binary, :radix=2",
                )
        rows.append([w - (w >> bits - 1 << bits) if bits and signed and w > 0 else w for w in words])
    top = max(map(max, rows))
    if not stated and (not bits or (signed and written < bits)) and top >> written - 1:
        note(
            f"{table.path}: words were read with no sign, so {top:x} (hexadecimal) is {top}. "
            f"If they are two's complement of {written} bits, give {source.spelled(bits=written)}"
        )
    return replace(table, rows=[list(map(str, row)) for row in rows], raw=True)


def write(path: Path, array: Array, layout: Layout) -> list[Path]:
    """Hexadecimal two's complement, or a float's bits: a row of a matrix, or one word, on each line."""
    coe, digits, mask = path.suffix.lower() == ".coe", -(-layout.bits // 4), (1 << layout.bits) - 1
    rows = layout.to_bits(array).reshape(len(array) if layout.rank == 2 else array.size, -1).tolist()
    lines = [(", " if coe else " ").join(f"{word & mask:0{digits}x}" for word in row) for row in rows]
    head = "memory_initialization_radix = 16;\nmemory_initialization_vector =\n"
    with replacing(path) as scratch:
        text = head + ",\n".join(lines) + ";" if coe else "\n".join(lines)
        scratch.write_text(text + "\n", encoding="utf-8", newline="\n")
    return [path]


def _statements(path: Path, text: str) -> dict[str, list[Line]]:
    """Each keyword's value, line by line. A semicolon ends a value, and starts a comment."""
    found: dict[str, list[Line]] = {}
    key = None
    for number, whole in enumerate(text.split("\n"), 1):
        commented = whole.lstrip().startswith(";")
        for part in [] if commented else re.split(f"(?<=;)(?={_KNOWN_KEY})", whole, flags=re.IGNORECASE):
            line, end, comment = part.partition(";")
            if statement := re.match(r"\s*(\w+)\s*=(.*)", line):
                key, line = statement[1].lower(), statement[2]
                if found.setdefault(key, []):
                    raise InputError(f"{path}, line {number}: {key} is given again. Give it once.")
            if key:
                found[key].append((number, line))
            elif could_be_data(line) and found.keys() & set(_DATA_KEYS):
                raise InputError(
                    f"{path}, line {number}: {line.strip()[:40]!r} follows the semicolon that ends the vector. "
                    "Put commas between values, and one semicolon after the last."
                )
            elif could_be_data(line):
                note(f"{path}, line {number}: {line.strip()[:40]!r} belongs to no keyword, and was skipped.")
            if key in _DATA_KEYS and re.fullmatch(r"[\s,;]*(?:[-+.\da-fA-F]+[\s,;]+)+", comment + " "):
                note(
                    f"{path}, line {number}: {comment.strip()[:40]!r} follows a semicolon, and is a comment."
                )
            key = None if end else key
    return found


def _by_address(path: Path, lines: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """A row for each word. There must be exactly one word at each address, from the lowest to the highest."""
    words: dict[int, tuple[int, list[str]]] = {}
    address = 0
    for number, cell in ((number, cell) for number, cells in lines for cell in cells):
        if re.fullmatch(r"@[0-9a-fA-F]+(_[0-9a-fA-F]+)*", cell):
            address = int(cell[1:], 16)
        elif address in words:
            raise InputError(f"{path}, line {number}: address @{address:x} has a word already. Give it one.")
        else:
            words[address], address = (number, [cell]), address + 1
    order = sorted(words)
    for address in order[1:]:
        if address - 1 not in words:
            raise InputError(
                f"{path}, line {words[address][0]}: there is no word at @{address - 1:x}. Fill the gap."
            )
    if order and order[0]:
        note(f"{path} starts at address @{order[0]:x}, and the word there was read as the first.")
    return [words[address] for address in order]


def _table(path: Path, lines: list[tuple[int, list[str]]]) -> Table:
    """Lines are rows if all are as long. Otherwise they mean nothing, and there is one column."""
    lines = [(number, cells) for number, cells in lines if cells]
    if not lines:
        raise InputError(f"{path} holds no values.")
    if len({len(cells) for _, cells in lines}) > 1:
        lines = [(number, [cell]) for number, cells in lines for cell in cells]
    return Table(path, [cells for _, cells in lines], [number for number, _ in lines], None, [])


def _word(table: Table, row: int, cell: str, radix: int) -> int:
    try:
        return int(cell, radix)
    except ValueError:
        raise table.error(row, f"{cell[:40]!r} is not a number of radix {radix}. Give every digit.") from None


def _written_bits(table: Table, radix: int) -> int:
    """The bits that the digits of the longest word can hold."""
    digits = max(len(re.sub(r"^[-+]?(0[xX])?|_", "", cell)) for row in table.rows for cell in row)
    return max((radix**digits - 1).bit_length(), 1)
