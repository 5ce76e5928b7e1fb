"""A sweep as CSV, JSON, a plot and text."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import asdict

from markupsafe import Markup

from tilewright.flow import text
from tilewright.flow.exploring.points import EXPLORE_FORMAT, RESOURCES, Exploration, Point
from tilewright.flow.page.charts import AxisScale, axes, legend
from tilewright.flow.page.svg import FAINT, SERIES, label, picture, tag, tip

FILES = ("explore.csv", "explore.json", "explore.svg")
_FRONT, _BEST, _BEATEN = SERIES[0], SERIES[1], "#a9b3c1"
_LEFT, _RIGHT, _TOP, _BOTTOM = 76, 790, 64, 440


def files(found: Exploration) -> dict[str, str]:
    texts = as_csv(found), json.dumps(found.to_json(), indent=2) + "\n", f"{plot(found)}\n"
    return dict(zip(FILES, texts, strict=True))


def as_csv(found: Exploration) -> str:
    """A row for each point. A parameter that is named like another column gets the prefix `parameter_`."""
    rows, best = [], found.best
    for point in found.points:
        figures = asdict(point)
        figures["best"] = point is best
        taken = {"format", *figures}
        chosen = {f"parameter_{k}" if k in taken else k: v for k, v in figures.pop("parameters").items()}
        rows.append({"format": EXPLORE_FORMAT} | chosen | figures)
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(
        map(_cell, row) for row in [rows[0], *(r.values() for r in rows)]
    )
    return file.getvalue()


def _cell(value: object) -> str:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads it."""
    cell = text.inline(value).replace("\r", " ")
    return f"'{cell}" if isinstance(value, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def summary(found: Exploration) -> str:
    routed, best = bool(found.conditions["device"]), found.best
    areas = [name[0].upper() + name[1:] for name in RESOURCES.values()]
    heads = ["Cycles", *(["Routed MHz"] * routed), "Time, us", *areas]
    keys = ["cycles", *(["fmax_mhz"] * routed), "time_us", *RESOURCES]
    rows = [
        [*p.parameters.values(), *(round(getattr(p, key), 2) for key in keys), _verdict(p, best)]
        for p in found.measured
    ]
    others = [(p.name, p.status, p.note) for p in found.points if p.status != "measured"]
    budgets = ", ".join(f"{most:,} {RESOURCES[key]}" for key, most in found.budgets.items())
    facts = {
        "Fastest": best.name if best else "no point fits" if found.measured else "no point was measured",
        "Budgets": budgets,
        "Time": _basis(found) if found.measured else "",
        "Jobs": ""
        if _same_size(found)
        else "differ in size, so points are compared by time for each input value",
        "From cache": f"{found.reused} of {len(found.points)} points",
    }
    return text.sections(
        text.table([*found.points[0].parameters, *heads, "Verdict"], rows),
        text.table(["Not measured", "Status", "Why"], others),
        text.pairs(facts),
        text.cautions((), found.warnings),
    )


def plot(found: Exploration) -> Markup:
    """Time against LUTs, with the Pareto front's points named."""
    points, best = found.measured, found.best
    title = f"{found.design} on {found.conditions['target']}: {len(points)} of {len(found.points)} points measured"
    parts = [label(title, _LEFT, 20, font_size=15, font_weight=600)]
    if not points:
        return picture(title, 820, 40, parts)
    size, per = (points[0].values or 1, "the job") if _same_size(found) else (1000, "1,000 input values")
    budget = [found.budgets["luts"]] if "luts" in found.budgets else []
    x = AxisScale([*(p.luts or 0 for p in points), *budget], _LEFT, _RIGHT, log=True)
    y = AxisScale([p.pace * size for p in points], _BOTTOM, _TOP, log=True)
    parts += axes(x, y, "LUTs", f"\N{MICRO SIGN}s for {per}, {_basis(found)}")
    parts += legend([("fastest that fits", _BEST), ("Pareto front", _FRONT), ("beaten", _BEATEN)], _LEFT, 44)
    parts.append(label("Hollow: over budget. The front also weighs DSPs and RAMs.", _RIGHT, 44, "end", FAINT))
    for most in budget:
        parts.append(
            tag("line", x1=x(most), x2=x(most), y1=_TOP, y2=_BOTTOM, stroke=_BEST, stroke_dasharray="4 4")
        )
        parts.append(label("LUT budget", x(most) - 5, _TOP + 12, "end", _BEST))
    places = [(x(p.luts or 0), y(p.pace * size)) for p in points]
    for point, (left, top) in zip(points, places, strict=True):
        colour = _BEST if point is best else _FRONT if point.pareto else _BEATEN
        about = tip(f"{point.name}: {point.cycles:,} cycles, {point.dsps} DSPs, {point.brams} block RAMs")
        fill = colour if point.fits else "white"
        parts.append(tag("circle", about, cx=left, cy=top, r=5, fill=fill, stroke=colour, stroke_width=2))
    return picture(title, 820, 490, [*parts, *_names(found, places)])


def _names(found: Exploration, places: list[tuple[float, float]]) -> Iterator[Markup]:
    """Each where it covers no point and no other name. One that finds no room is left to its tooltip."""
    varying = [
        k for k in found.points[0].parameters if len({repr(p.parameters[k]) for p in found.points}) > 1
    ]
    taken, best = [(x - 6, y - 6, x + 6, y + 6) for x, y in places], found.best
    for point, (x, y) in sorted(
        zip(found.measured, places, strict=True), key=lambda pair: pair[0] is not best
    ):
        name = " ".join(f"{key}={text.inline(point.parameters[key])}" for key in varying)
        width = 6.4 * len(name)
        for left, top in [(left, y + dy) for dy in (-6, -19, 7) for left in (x + 9, x - 9 - width)]:
            box = left, top, left + width, top + 12
            free = all(box[2] < a or c < box[0] or box[3] < b or d < box[1] for a, b, c, d in taken)
            if point.pareto and free and left >= _LEFT and box[2] <= _RIGHT + 28:
                taken.append(box)
                at, anchor = (left, "start") if left > x else (box[2], "end")
                yield label(name, at, top + 10, anchor, font_size=11)
                break


def _verdict(point: Point, best: Point | None) -> str:
    marks = {"fastest": point is best, "Pareto": point.pareto, "over budget": not point.fits}
    return ", ".join(mark for mark, holds in marks.items() if holds)


def _basis(found: Exploration) -> str:
    if found.conditions["device"]:
        return "at each routed clock"
    return f"at an estimated {found.measured[0].clock_mhz:g} MHz"


def _same_size(found: Exploration) -> bool:
    return len({point.values for point in found.measured}) <= 1
