"""Puts the stored figures into the manual.

A table follows a line `<!-- figures: GROUP -->`. A figure in running text is a link whose title says which it is:
`[16,716](benchmarks.md#gemm "GROUP/CASE/UNIT")`.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figure import ROOT
from benchmarks.store import Groups, figures_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TABLE = re.compile(r"^<!-- figures: (\w+) -->\n(?:\|.*\n)*", re.MULTILINE)
CITED = re.compile(r'\[[^][]*\](\([^() ]+ "(\w+)/([^/"]+)/([^"]+)"\))')


def table(groups: Groups, name: str) -> str:
    rows: dict[str, list[str]] = {}
    for figure in figures_of(*groups.get(name, {}).values()):
        if figure.in_manual:
            rows.setdefault(figure.row, []).append(str(figure))
    lines = [f"| {row} | {', '.join(figures)} |\n" for row, figures in rows.items()]
    lines = lines or [f"| `make bench ARGS={name}` gives these figures | Not yet |\n"]
    return f"<!-- figures: {name} -->\n| | Measured |\n|---|---|\n" + "".join(lines)


def filled(text: str, groups: Groups) -> str:
    def cited(link: re.Match[str]) -> str:
        target, group, case, unit = link.groups()
        entry = groups.get(group, {}).get(case, {"figures": []})
        return f"[{next((each.number for each in figures_of(entry) if each.unit == unit), 'unmeasured')}]{target}"

    return CITED.sub(cited, TABLE.sub(lambda marker: table(groups, marker[1]), text))


def outdated(groups: Groups) -> Iterator[tuple[Path, str]]:
    """Each page that does not show what is stored, and the text that would."""
    for page in PAGES:
        if (text := filled(old := page.read_text(), groups)) != old:
            yield page, text
