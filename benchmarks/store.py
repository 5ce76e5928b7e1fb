"""`figures.json`: each case's figures, with a hash of the Verilog and the versions of the tools that gave them."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

from filelock import FileLock

from benchmarks.figure import ROOT, Case, Figure
from tilewright.formats.files import replacing
from tilewright.soc.layouts import constant_files

FILE = ROOT / "benchmarks/figures.json"
Entry = dict[str, object]
Groups = dict[str, dict[str, Entry]]
"""By group, and then by case in the order of their tables."""


def load() -> Groups:
    return json.loads(FILE.read_text()) if FILE.exists() else {}


@contextmanager
def changing() -> Iterator[Groups]:
    """Several runs may measure different groups at once. An interruption leaves the file whole."""
    (ROOT / "build").mkdir(exist_ok=True)
    with FileLock(ROOT / "build/figures.lock"):
        yield (groups := load())
        text = json.dumps(dict(sorted(groups.items())), indent=1)
        # A line for each figure, and for each list of tools.
        text = re.sub(r"\{\s+([^{}]*?)\s+\}", lambda inner: "{" + re.sub(r"\n\s+", " ", inner[1]) + "}", text)
        with replacing(FILE) as scratch:
            scratch.write_text(text + "\n")


def _parts(design: object) -> list[bytes]:
    if isinstance(design, str | bytes):
        return [design.encode() if isinstance(design, str) else design]
    if hasattr(design, "accelerator"):
        return [design.verilog.encode(), *_parts(design.accelerator)]
    # A network's cycles also depend on its image.
    return [design.whole_verilog.encode(), *constant_files(design.design, design.stem).values()]


def fingerprint(designs: Sequence[object]) -> str:
    """The version of Tilewright, which comments state, is left out."""
    parts = (re.sub(rb"by tilewright [\w.]+", b"", part) for design in designs for part in _parts(design))
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:24]


def hashes(case: Case) -> dict[str, str]:
    """Those of a case's entry that can be worked out here."""
    found = {"verilog": fingerprint(case.designs)}
    found |= {"outside": fingerprint(case.outside)} if case.outside else {}
    return found | ({"files": fingerprint([_content(path) for path in case.files])} if case.files else {})


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def entry_of(figures: Sequence[Figure], **facts: object) -> Entry:
    def stored(figure: Figure) -> dict[str, object]:
        values = {
            each.name: getattr(figure, each.name)
            for each in fields(Figure)
            if getattr(figure, each.name) != each.default
        }
        value = round(float(figure.value), 4)
        return values | {"value": int(value) if value.is_integer() else value}

    return {**facts, "figures": list(map(stored, figures))}


def figures_of(*entries: Entry) -> list[Figure]:
    return [Figure(**figure) for entry in entries for figure in entry["figures"]]
