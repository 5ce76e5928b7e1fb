"""SVG elements. Text and attribute values are escaped unless they are elements themselves."""

from collections.abc import Iterable

from markupsafe import Markup, escape

INK, FAINT, GRID = "#1c2430", "#5d6878", "#e2e6ec"
SERIES = ("#1f6fc5", "#d9730d", "#1a8a5a", "#b0379b", "#6b5bd2", "#8a6d1d")
ROLES = {"load": "#1f6fc5", "compute": "#1a8a5a", "store": "#6b5bd2", "memory": "#8a6d1d"}


def tag(name: str, *children: str, **attributes: str | float) -> Markup:
    """An element. Underscores in attribute names become dashes."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(round(value, 2) if isinstance(value, float) else value)}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{pairs}>{Markup().join(children)}</{name}>")


def label(
    text: str, x: float, y: float, anchor: str = "start", fill: str = INK, **more: str | float
) -> Markup:
    return tag("text", printable(text), x=x, y=y, text_anchor=anchor, fill=fill, **more)


def tip(text: str) -> Markup:
    return tag("title", printable(text))


def printable(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return "".join(c if c.isprintable() else " " for c in text)


def picture(title: str, width: float, height: float, parts: Iterable[Markup]) -> Markup:
    return tag(
        "svg",
        tag("rect", width="100%", height="100%", fill="white"),
        *parts,
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width:g} {height:g}",
        width=width,
        height=height,
        role="img",
        aria_label=printable(title),
        font_family="system-ui, sans-serif",
        font_size=12,
    )
