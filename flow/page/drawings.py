"""The dataflow graph and the timeline."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise

from markupsafe import Markup

from tilewright.flow.page.charts import AxisScale, legend, number
from tilewright.flow.page.svg import FAINT, ROLES, label, picture, tag, tip
from tilewright.formats.documents import Json
from tilewright.sim.timeline import Timeline, Track

_BOX_HEIGHT, _PITCH, _LABEL = 26, 54, 160
_FIFO = "#b4530a"
_WAITS = {"waits for data": "#f3d9a4", "waits for room": "#c9cfd8", "held up": "#e0705f"}
_LEVELS = 20
"""The steps in which a share of an interval is drawn."""


def dataflow(diagram: Json) -> Markup:
    """Producers above consumers. An edge that skips rows runs down a column of its own."""
    nodes, edges = {node["name"]: node for node in diagram["nodes"]}, diagram["edges"]
    row = dict.fromkeys(nodes, 0)
    for name in nodes:
        row[name] = max((row[edge["from"]] + 1 for edge in edges if edge["to"] == name), default=0)
    for name in reversed(nodes):
        row[name] = min((row[edge["to"]] - 1 for edge in edges if edge["from"] == name), default=row[name])
    rows: dict[int, list[str]] = defaultdict(list)
    for name in nodes:
        rows[row[name]].append(name)
    box = 24 + 7.4 * max(8, *map(len, nodes))
    width = max(map(len, rows.values())) * (box + 20)
    at: dict[str, tuple[float, float]] = {}

    def pull(name: str) -> float:
        sources = [at[edge["from"]][0] for edge in edges if edge["to"] == name]
        return sum(sources) / len(sources) if sources else width

    for level, members in sorted(rows.items()):
        for index, name in enumerate(sorted(members, key=pull)):
            at[name] = width / 2 + (index - (len(members) - 1) / 2) * (box + 20), 22.0 + level * _PITCH
    parts: list[Markup] = []
    right = width
    for edge in edges:
        between = [(right + 10, 22.0 + n * _PITCH) for n in range(row[edge["from"]] + 1, row[edge["to"]])]
        parts += _edge(edge, [at[edge["from"]], *between, at[edge["to"]]])
        right += (_LABEL if edge["depth"] else 20) * bool(between)
    if any(edge["depth"] for edge in edges):
        right = max(right, width + _LABEL)
    for name, node in nodes.items():
        (x, y), colour = at[name], ROLES[node["role"]]
        shape = {"x": x - box / 2, "y": y - _BOX_HEIGHT / 2, "width": box, "height": _BOX_HEIGHT, "rx": 5}
        body = tag("rect", fill=colour, fill_opacity=0.12, stroke=colour, **shape)
        about = tip(f"{node['kind']}, {node['line']}: {node['source']}")
        parts.append(tag("g", about, body, label(name, x, y + 4, "middle"), class_="node"))
    return picture("Dataflow graph", right + 10, 44 + max(rows) * _PITCH, parts)


def _edge(edge: Json, points: list[tuple[float, float]]) -> Iterator[Markup]:
    half, colour = _BOX_HEIGHT / 2, _FIFO if edge["depth"] else FAINT
    path = f"M{points[0][0]:.1f} {points[0][1] + half}"
    for (x0, y0), (x1, y1) in pairwise(points):
        middle = (y0 + y1) / 2
        path += f"V{y0 + half}C{x0:.1f} {middle} {x1:.1f} {middle} {x1:.1f} {y1 - half - 5}"
    about = tip(f"{edge['from']} to {edge['to']}: {edge['bits']} bits")
    yield tag("path", about, d=path, fill="none", stroke=colour, stroke_width=2 if edge["depth"] else 1.2)
    yield tag("path", d=f"M{points[-1][0]:.1f} {points[-1][1] - half}l-4 -6h8z", fill=colour)
    if edge["depth"]:
        (x0, y0), (x1, y1) = points[(len(points) - 1) // 2], points[len(points) // 2]
        text = f"FIFO {edge['depth']:,} \N{MULTIPLICATION SIGN} {edge['bits']} bits"
        yield label(text, (x0 + x1) / 2 + 8, (y0 + y1) / 2 + 4, fill=_FIFO, class_="fifo")


def timeline(measured: Timeline) -> Markup:
    """A row for each process. In each interval, its states are stacked by their share of the cycles."""
    left = 16 + 7.2 * max(len(track.name) for track in measured.tracks)
    x, bottom = AxisScale([0, measured.cycles], left, 1040), 30 + 30 * len(measured.tracks)
    kinds = [(f"{kind}, working", ROLES[kind]) for kind in ("load", "compute", "store")]
    parts = list(legend([*kinds, *_WAITS.items()], left, 14))
    for index, track in enumerate(measured.tracks):
        top = 30 + 30 * index
        parts.append(label(track.name, left - 8, top + 16, "end"))
        parts.append(tag("rect", x=left, y=top, width=x.end - left, height=24, fill="#f6f7f9"))
        parts += _track(measured, track, x, top)
    for tick in x.ticks:
        parts.append(tag("line", x1=x(tick), x2=x(tick), y1=bottom - 4, y2=bottom + 2, stroke=FAINT))
        parts.append(label(number(tick), x(tick), bottom + 15, "middle", FAINT))
    parts.append(label("Cycle", left - 24, bottom + 15, "end", FAINT))
    return picture("Timeline", 1070, bottom + 24, parts)


def _track(measured: Timeline, track: Track, x: AxisScale, top: int) -> Iterator[Markup]:
    starts = [*range(0, measured.cycles, measured.interval), measured.cycles]
    lengths = [end - start for start, end in pairwise(starts)]
    below = [0] * len(lengths)
    for state, counts in track.states.items():
        reached = [a + b for a, b in zip(below, counts, strict=True)]
        spans = [
            (-(-_LEVELS * low // length), -(-_LEVELS * high // length))
            for low, high, length in zip(below, reached, lengths, strict=True)
        ]
        path = ""
        for (low, high), run in groupby(range(len(spans)), spans.__getitem__):
            if high > low:
                places = list(run)
                x0, x1 = x(starts[places[0]]), x(starts[places[-1] + 1])
                y0, y1 = (top + 24 - 24 * level / _LEVELS for level in (low, high))
                path += f"M{x0:.1f} {y0:.1f}H{x1:.1f}V{y1:.1f}H{x0:.1f}z"
        if path:
            about = tip(f"{track.name} {state}: {sum(counts):,} cycles")
            yield tag("path", about, d=path, fill=_colour(track, state), shape_rendering="crispEdges")
        below = reached


def _colour(track: Track, state: str) -> str:
    if state == "working":
        return ROLES[track.kind]
    if state.startswith("held up"):
        return _WAITS["held up"]
    return _WAITS["waits for room" if state.endswith("a free slot") else "waits for data"]
