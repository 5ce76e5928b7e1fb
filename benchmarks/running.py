"""Measures the cases whose Verilog or tools have changed, or only finds them."""

import functools
import importlib
from collections.abc import Iterator
from importlib.metadata import version

from benchmarks import figure, store
from benchmarks.figure import Case, Figure, Summary, shown
from tilewright.toolchain import require
from tilewright.toolchain.nextpnr import require_router

SUMMARY = "summary"


@functools.cache
def version_of(tool: str) -> str:
    if tool == "nextpnr":
        return require_router("ecp5").version
    return require(tool).version if tool in ("yosys", "verilator", "icarus") else version(tool)


def cases_of(group: str) -> Iterator[Case | Summary]:
    return importlib.import_module(f"benchmarks.{group}").cases()


def _summed_up(summary: Summary, entries: dict[str, store.Entry]) -> store.Entry:
    figures = store.figures_of(*entries.values())
    return store.entry_of(
        list(summary.work_out(lambda unit: [each.value for each in figures if each.unit == unit]))
    )


def _is_of(case: Case, entry: store.Entry | None) -> bool:
    return entry is not None and store.hashes(case).items() <= entry.items()


def stale(group: str) -> Iterator[str]:
    """What is wrong with the stored figures of `group`, a line each. No outside program runs."""
    stored, seen = store.load().get(group, {}), dict[str, store.Entry]()
    for case in cases_of(group):
        name = SUMMARY if isinstance(case, Summary) else case.name
        if name not in stored:
            yield f"{group}/{name} has not been measured"
        elif isinstance(case, Summary) and seen and stored[name] != _summed_up(case, seen):
            yield f"{group}/{name} is not that of the stored figures"
        elif isinstance(case, Case) and not _is_of(case, stored[name]):
            yield f"{group}/{name} is not of today's Verilog"
        seen[name] = stored.get(name, {"figures": []})
    yield from (f"{group}/{name} is no longer a case" for name in stored if name not in seen)


def measured(group: str, *, again: bool = False) -> Iterator[Figure]:
    """Every figure of `group`. Each case is stored as soon as it has been measured."""
    entries: dict[str, store.Entry] = {}
    for case in cases_of(group):
        if isinstance(case, Summary):
            name, entry = SUMMARY, _summed_up(case, entries)
        else:
            name, entry = case.name, store.load().get(group, {}).get(case.name)
            holds = (
                not again
                and _is_of(case, entry)
                and all(version_of(t) == v for t, v in entry["tools"].items())
            )
            if case.measure and not holds:
                figure.TOOLS.clear()
                figures = list(case.measure())
                entry = store.entry_of(figures, **store.hashes(case), tools=dict(figure.TOOLS))
            elif not _is_of(case, entry):
                raise SystemExit(f"{group}/{name} must be measured again, and needs files that are not here.")
        assert name not in entries, f"{group} has two cases called {name}"
        entries[name] = entry
        with store.changing() as groups:
            groups.setdefault(group, {})[name] = entry
        yield from store.figures_of(entry)
    with store.changing() as groups:
        groups[group] = entries


def line(each: Figure) -> str:
    """With its target."""
    limits = (("at least", each.least), ("at most", each.most))
    target = ", ".join(f"{word} {shown(limit)}" for word, limit in limits if limit is not None)
    return f"{each.row}: {each}" + f"  ({target})" * bool(target) + "  MISSED" * (not each.met)
