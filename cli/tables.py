"""What the commands print that no report holds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tilewright.flow import Accuracy, CacheStatus, Description, Modelled, ToolStatus
from tilewright.flow.text import best, budget, cautions, inline, layers, loops, pairs, sections, table

_SHOWN_VALUES = 64
_KINDS = {"f": "floats", "c": "complex numbers", "b": "flags"}


def designs(summaries: dict[str, str]) -> str:
    return sections(
        table(["Design", "Summary"], summaries.items()),
        "`tilewright list DESIGN` shows a design's parameters, registers and data.",
    )


def description(design: Description) -> str:
    parameters = [(p.name, inline(p.default), p.limits, p.doc) for p in design.parameters]
    registers = [
        (
            name,
            "port" if r["offset"] is None else f"0x{r['offset']:03X}",
            r["access"],
            inline(r.get("default")),
            r.get("limits", ""),
            r["doc"],
        )
        for name, r in design.registers.items()
    ]
    data = [
        (
            name,
            direction + ", in place" * bool(port.get("in_place")),
            port["type"],
            f"({inline(port['shape'])[1:-1]})",
            port["doc"],
        )
        for direction, ports in [("in", design.inputs), ("out", design.outputs)]
        for name, port in ports.items()
    ]
    return sections(
        f"{design.name}: {design.summary}",
        layers(design.layers),
        table(["Parameter (-p)", "Default", "Limits", "Meaning"], parameters),
        table(["Register (--set)", "Offset", "Access", "Reset", "Limits", "Meaning"], registers),
        table(["Data (--in, --out)", "Way", "Type", "Shape", "Meaning"], data),
    )


def modelled(result: Modelled) -> str:
    arrays = [
        f"{name}, {_KINDS.get(array.dtype.kind, 'raw words')} of shape {array.shape}:\n"
        f"{np.array2string(array, threshold=_SHOWN_VALUES)}"
        for name, array in result.outputs.items()
    ]
    cycles = f"{result.predicted_cycles:,} predicted"
    facts = pairs(result.told | {"Cycles": cycles, "Counters": inline(result.counters)})
    return sections(
        result.printed.rstrip(),
        *arrays,
        facts,
        loops(result.loops),
        budget(result.budget),
        layers(result.layers),
        best(result.best),
        cautions(result.clips, result.warnings),
    )


def with_accuracy(text: str, found: Accuracy) -> str:
    rows = [
        (cause, name, "-" if d.snr_db is None else f"{d.snr_db:.1f} dB", f"{d.worst:.3g}", f"{d.rms:.3g}")
        for cause, outputs in ({"Every line": found.outputs} | found.lines).items()
        for name, d in outputs.items()
    ]
    kept = f"Not counted, as they cannot be left exact: {', '.join(found.kept)}" * bool(found.kept)
    return sections(text.rstrip(), table(["Error from", "Output", "SNR", "Worst", "RMS"], rows), kept)


def tools(found: Sequence[ToolStatus], cache: CacheStatus) -> str:
    rows = [(t.name, t.purpose, t.version or "missing", t.oldest, t.path) for t in found]
    hint = (
        "What is missing is installed on first need, or now with `tilewright tools --install`.\n"
        'nextpnr comes with an extra. In the Tilewright folder, run: pip install ".[pnr]"'
    )
    return sections(
        table(["Program", "For", "Version", "Oldest usable", "Path"], rows),
        f"The cache in {cache.path} holds {cache.used_bytes / 1e6:,.0f} MB of results, of at most "
        f"{cache.limit_bytes / 1e6:,.0f}."
        + f" {cache.freed_bytes / 1e6:,.0f} MB were freed."
        * bool(cache.freed_bytes),
        "" if all(tool.version for tool in found) else hint,
    )


def with_files(text: str, files: Sequence[Path]) -> str:
    return sections(text.rstrip(), "\n".join(f"Wrote {path}" for path in files))
