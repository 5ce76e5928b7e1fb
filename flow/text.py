"""Results as plain text, for the terminal and for the report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from tilewright.formats.documents import Json
from tilewright.hls.interface.design import Clip, Design
from tilewright.hls.targets import FABRICS
from tilewright.sim import Result
from tilewright.sim.result import BoardResult, Nearness
from tilewright.synth import Synthesis
from tilewright.synth.standard_cells import CellArea
from tilewright.synth.timing import TimedPath

_SHOWN_INFERENCES = 10


def sections(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)


def inline(value: object) -> str:
    """A JSON value on one line."""
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={inline(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(inline, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def pairs(facts: Mapping[str, str]) -> str:
    """Labelled lines. Those with nothing to say are left out."""
    width = max(12, *map(len, facts))
    return "\n".join(f"{label:<{width}}  {fact}" for label, fact in facts.items() if fact)


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns, with numbers to the right; or nothing, if there are no rows."""
    rows = list(rows)
    if not rows:
        return ""
    numeric = [all(type(value) in (int, float) for value in column) for column in zip(*rows, strict=True)]
    cells = [
        [f"{v:,}" if right else inline(v) for v, right in zip(row, numeric, strict=True)] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(heads, *cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(line, widths, numeric, strict=True)
        ).rstrip()
        for line in [heads, ["-" * width for width in widths], *cells]
    )


def cautions(clips: Sequence[Clip], warnings: Sequence[str]) -> str:
    rows = [(clip.line, clip.overflow, clip.count, clip.total) for clip in clips if clip.count]
    return sections(
        table(["Clipped at", "Overflow", "Values", "Of"], rows), "\n".join(f"Warning: {w}" for w in warnings)
    )


def data(origins: Mapping[str, str]) -> str:
    return "; ".join(f"{name} is {words}" for name, words in origins.items())


def settings(design: Design, words: Mapping[str, int]) -> str:
    worded = {each.name: each.worded(words[each.name]) for each in design.registers}
    return ", ".join(f"{name}={worded.get(name, word)}" for name, word in words.items())


def exactness(outputs: Mapping[str, Nearness]) -> str:
    """Which outputs are bit-exact, and the error of the others. It is empty if all are bit-exact."""
    if all(each.bit_exact for each in outputs.values()):
        return ""
    return "; ".join(
        f"{name} is bit-exact"
        if each.bit_exact
        else f"{name} differs from NumPy by {each.error:.2g} of its largest magnitude (tolerance {each.tolerance:g})"
        if each.error is not None
        else f"{name} differs"
        for name, each in outputs.items()
    )


def best(outputs: Mapping[str, Sequence[Sequence[Json]]]) -> str:
    """A classifier's highest scores, for the first few inferences."""
    rows = [
        (name, number, ", ".join(f"{each['class']} ({each['value']:.4g})" for each in classes))
        for name, inferences in outputs.items()
        for number, classes in enumerate(inferences[:_SHOWN_INFERENCES])
    ]
    count = max(map(len, outputs.values()), default=0)
    more = f"\n--json has all {count:,} inferences." * (count > _SHOWN_INFERENCES)
    return table(["Output", "Inference", "Best classes (real values)"], rows) + more


def simulation(result: Result) -> str:
    against = "the NumPy reference" if result.checked_against == "reference" else "the software model"
    verdict = f"PASSED, bit-exact against {against}" if result.passed else "FAILED"
    if result.passed and exactness(result.exactness):
        verdict = f"PASSED, bit-exact against the software model, and within tolerance of {against}"
    if result.passed and result.checked_against != "reference":
        verdict += " (the compiler's own: this design has no reference)"
    if result.mismatches:
        verdict += f", {result.mismatches:,} values differ from {against}"
    cycles = "the job did not end" if result.cycles is None else f"{result.cycles:,}"
    facts = {
        "Simulation": verdict,
        "Outputs": exactness(result.exactness),
        "Data": data(result.data),
        "Cycles": f"{cycles} (predicted with no stalls: {result.predicted_cycles:,})",
    }
    if isinstance(result, BoardResult):
        where = f"at {result.port}" if result.port else "simulated at its serial pins"
        facts["Board"] = f"{result.board}, {where}"
        facts["Cycles"] = f"{result.cycles:,}, with the board's memory" if result.cycles else ""
    if result.utilization is not None:
        facts["Utilization"] = f"{result.utilization:.1%} of {result.macs:,} MACs"
    if result.bytes_read is not None:
        facts["Memory"] = f"{result.bytes_read:,} bytes read, {result.bytes_written:,} written"
    facts["Counters"] = ", ".join(f"{name} {count:,}" for name, count in result.counters.items())
    facts["Tools"] = versions(result.tools)
    return sections(
        result.printed.rstrip(),
        pairs(facts),
        loops(result.loops),
        layers(result.layers),
        best(result.best),
        "\n".join(result.problems),
        cautions(result.clips, result.warnings),
    )


LOOP_COLUMNS = ["Loop", "Line", "Trips", "Lanes", "Steps", "II", "Share", "Area", "Limited by", "Note"]


def loop_rows(found: Sequence[Json]) -> list[tuple[object, ...]]:
    return [
        (
            r["loop"],
            r["line"],
            r["trips"] or "-",
            r["lanes"],
            r["steps"] or "-",
            r["ii"] or "-",
            f"{r['share']:.1%}",
            f"{r['area']:.1%}" if r.get("area") else "-",
            r["limit"] or "-",
            r["note"],
        )
        for r in found
    ]


def loops(found: Sequence[Json]) -> str:
    return table(LOOP_COLUMNS, loop_rows(found)) if found else ""


BUDGET_COLUMNS = ["Budget", "LUTs", "DSPs", "Block RAMs", "Speed, estimated"]


def budget_rows(found: Sequence[Json]) -> list[tuple[object, ...]]:
    return [(r["what"], r["luts"], r["dsps"], r["brams"], f"{r['speed']:.2f} x") for r in found]


def budget(found: Sequence[Json]) -> str:
    return table(BUDGET_COLUMNS, budget_rows(found)) if found else ""


LAYER_COLUMNS = [
    "Layer",
    "Kind",
    "Input",
    "Output",
    "MACs",
    "Cycles, predicted",
    "Utilization",
    "Bytes read",
    "Written",
]


def layer_rows(found: Sequence[Json]) -> list[tuple[object, ...]]:
    return [
        (
            r["layer"],
            r["kind"],
            *(" x ".join(map(str, r[side])) for side in ("input", "output")),
            r["macs"],
            r["cycles"],
            f"{r['utilization']:.1%}" if r["macs"] else "-",
            r["bytes_read"],
            r["bytes_written"],
        )
        for r in found
    ]


def layers(found: Sequence[Json]) -> str:
    return table(LAYER_COLUMNS, layer_rows(found))


RAM_COLUMNS = ["RAM", "Count", "Words", "Bits", "Write enables", "Reads the old word", "Built from"]


def ram_rows(cells: CellArea) -> list[tuple[object, ...]]:
    return [
        (
            r.module,
            r.count,
            r.words,
            r.width,
            r.enables,
            r.read_first,
            "macros" if r.mapped else "a black box",
        )
        for r in cells.rams
    ]


def black_boxes(cells: CellArea) -> str:
    bits = sum(ram.count * ram.words * ram.width for ram in cells.rams if not ram.mapped)
    return f"Area and delay leave out {bits:,} bits of RAM. --macros maps it to macros." if bits else ""


def _cell_area(result: Synthesis, cells: CellArea) -> str:
    rows = [(name, round(um2)) for name, um2 in (cells.blocks_um2 | {"Total": result.area_um2 or 0}).items()]
    facts = {
        "Synthesis": result.command,
        "Library": ", ".join(cells.libraries),
        "Tools": versions(result.tools),
    }
    facts["Cells"] = f"{sum(result.cells.values()):,}, of which {result.ffs:,} flip-flops"
    rams = table(RAM_COLUMNS, ram_rows(cells))
    return sections(
        pairs(facts),
        table(["Block", "Area, um2"], rows),
        rams,
        black_boxes(cells),
        timing(result),
        _path(cells.path),
    )


def _path(path: TimedPath) -> str:
    rows = [(f"{s.arrival_ns:.2f}", s.signal, s.operation, s.line, s.source) for s in path.steps]
    return table(["ns", "Signal", "Operation", "Line", "Source"], rows)


def area(result: Synthesis) -> str:
    if result.standard_cells:
        return _cell_area(result, result.standard_cells)
    rows = [(name, a.luts, a.ffs, a.dsps, a.brams) for name, a in (result.blocks | {"Total": result}).items()]
    heading = pairs({"Synthesis": result.command, "Tools": versions(result.tools)})
    blocks = table(["Block", "LUTs", "FFs", "DSPs", "Block RAMs"], rows)
    over = f"OVER BUDGET. {result.over_budget}" if result.over_budget else ""
    return sections(heading, blocks, timing(result), over)


def clock(result: Synthesis) -> str:
    if routing := result.routing:
        verdict = "meets" if routing.met else "MISSES"
        return f"{routing.fmax_mhz:g} MHz routed on {routing.device}: {verdict} the {routing.clock_mhz:g} MHz asked for"
    if result.delay_ns:
        verdict = "MISSES" if result.missed_clock else "meets"
        return (
            f"{result.delay_ns:.2f} ns, or {1000 / result.delay_ns:.0f} MHz, with no wires: "
            f"{verdict} the {result.clock_mhz:g} MHz asked for"
        )
    hint = "--pnr measures it" if result.target in FABRICS else f"only {' and '.join(FABRICS)} can be routed"
    return f"{result.clock_mhz:g} MHz, an estimate from the scheduler's delay table; {hint}"


def timing(result: Synthesis) -> str:
    if result.clock_mhz is None:
        return ""
    facts = {"Clock": clock(result)}
    if result.logic_delay_ns:
        facts["Logic delay"] = (
            f"{result.logic_delay_ns:.2f} ns of the {1000 / result.clock_mhz:.2f} ns period, by Yosys's timing models. "
            "This leaves wires out"
        )
    if result.throughput:
        figure = f"{result.throughput:,.1f} {result.throughput_unit}"
        facts["Throughput"] = figure + ("" if result.routing else ", an estimate")
    if not result.routing:
        return pairs(facts)
    path = result.routing.paths[0]
    if result.closure:
        reached = ", ".join(f"{each.fmax_mhz:g}" for each in result.closure.tries)
        margins = "".join(
            f", {ns:g} ns less a stage in {node}" for node, ns in result.closure.margins_ns.items()
        )
        margins += "".join(f", the products of {node} in logic" for node in result.closure.in_logic)
        facts["Closure"] = (
            f"the tries reached {reached} MHz; the best has seed {result.closure.seed}{margins}"
        )
    facts["With harness"] = usage(result.routing.resources)
    facts["Critical path"] = f"{path.delay_ns} ns, {path.wire_ns} ns of it in wires"
    return sections(pairs(facts), _path(path))


def compiler(report: Json, *, schedules: bool) -> str:
    """`Design.report()`: the kernels, a table for each other list, and then each kernel's stages."""
    kernels = list(with_shared(report.get("kernels", [])))
    rows = [(name, k["ii"], k["latency"], inline(k["operators"])) for name, k in kernels]
    parts = [table(["Kernel", "II", "Latency", "Operators"], rows)]
    if loops := [(name, at["line"], at["source"]) for name, k in kernels for at in k.get("recurrence", ())]:
        parts.append(table(["Kernel", "Feedback that sets its II", "Source"], loops))
    for title, entries in report.items():
        if title == "kernels":
            continue
        if isinstance(entries, list) and all(isinstance(entry, Mapping) for entry in entries):
            keys = list({key: None for entry in entries for key in entry})
            heads = [(title if key == "name" else key).replace("_", " ").capitalize() for key in keys]
            parts.append(table(heads, [[entry.get(key) for key in keys] for entry in entries]))
        else:
            parts.append(pairs({title.capitalize(): inline(entries)}))
    if schedules:
        parts += [_schedule(name, kernel) for name, kernel in kernels]
    return sections(*parts)


def with_shared(kernels: Sequence[Json], caller: str = "") -> Iterator[tuple[str, Json]]:
    for kernel in kernels:
        yield caller + kernel["name"], kernel
        yield from with_shared(kernel.get("shared", []), f"{caller}{kernel['name']}/")


def _schedule(name: str, kernel: Json) -> str:
    keys = ["operation", "count", "bits", "line", "source"]
    rows = [
        [stage["stage"], *(operation[key] for key in keys)]
        for stage in kernel["stages"]
        for operation in stage["operations"]
    ]
    return table([f"Stage of {name}", *(key.capitalize() for key in keys)], rows)


def usage(resources: Mapping[str, Mapping[str, int]]) -> str:
    return ", ".join(f"{use['used']:,} of {use['available']:,} {kind}" for kind, use in resources.items())


def versions(tools: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in tools.items())
