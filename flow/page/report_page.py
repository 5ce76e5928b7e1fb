"""Fills in the report's template."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from tilewright.flow import text
from tilewright.flow.page import charts, drawings
from tilewright.formats.documents import Json
from tilewright.hls.interface.insight import Picture, Plot

if TYPE_CHECKING:
    from tilewright.flow.report import Report


def render(report: Report) -> str:
    """One HTML file that loads nothing and runs no script."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"n": "{:,}".format, "share": "{:.1%}".format, "inline": text.inline}
    template = (Path(__file__).parent / "templates/report.html.j2").read_text(encoding="utf-8")
    facts: Json = report.to_json()
    measured = report.sim.timeline
    return environment.from_string(template).render(
        facts=facts,
        settings=text.settings(report.accelerator.design, report.settings),
        sim=report.sim,
        exactness=text.exactness(report.sim.exactness),
        synth=report.synth,
        clock=text.clock(report.synth),
        limit=report.limit,
        loops=[
            dict(zip(text.LOOP_COLUMNS, map(str, row), strict=True))
            for row in text.loop_rows(report.sim.loops)
        ],
        budget=[
            dict(zip(text.BUDGET_COLUMNS, row, strict=True)) for row in text.budget_rows(facts["budget"])
        ],
        layers=[
            dict(zip(text.LAYER_COLUMNS, row, strict=True)) for row in text.layer_rows(report.sim.layers)
        ],
        graph=drawings.dataflow(facts["graph"]) if facts["graph"]["nodes"] else None,
        timeline=drawings.timeline(measured) if measured else None,
        kernels=list(text.with_shared(facts["compiler"].get("kernels", []))),
        figures=[_figure(figure) for figure in report.figures],
    )


def _figure(figure: Plot | Picture) -> dict[str, object]:
    return {
        "title": figure.title,
        "note": figure.note,
        "chart": charts.line_chart(figure) if isinstance(figure, Plot) else None,
        "address": charts.png_address(figure) if isinstance(figure, Picture) else None,
    }
