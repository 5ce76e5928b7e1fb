"""What MkDocs needs to reach outside `docs/`: the source for the API's page, and the examples."""

import re
from pathlib import Path

from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]


def on_startup(**_: object) -> None:
    """Static tools cannot follow the folder mapping in pyproject.toml, so they get links named like the package."""
    package = ROOT / ".cache" / "manual" / "tilewright"
    package.mkdir(parents=True, exist_ok=True)
    (package / "__init__.py").touch()
    for marker in ROOT.glob("*/__init__.py"):
        if not (link := package / marker.parent.name).is_symlink():
            link.symlink_to(Path("../../..", link.name))


def _anchor(path: str) -> str:
    return re.sub(r"\W+", "-", path).strip("-")


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """The page of examples gets their source, and links into `examples/` lead there."""
    markdown = re.sub(
        r"\]\(\.\./examples/?([^)]*)\)", lambda link: f"](examples.md#{_anchor(link[1])})", markdown
    )
    if page.file.src_uri != "examples.md":
        return markdown
    examples, parts = ROOT / "examples", [markdown]
    for folder in [examples, *sorted(path for path in examples.glob("[!_.]*") if path.is_dir())]:
        name = folder.relative_to(ROOT).as_posix()
        parts.append(f"## {name} {{#{_anchor(name.partition('/')[2]) or 'top'}}}")
        for path in sorted([*folder.glob("*.py"), *folder.glob("*.c")]):
            parts.append(f"### {path.name} {{#{_anchor(path.relative_to(examples).as_posix())}}}")
            parts.append(f"````{path.suffix[1:]}\n{path.read_text()}````")
    return "\n\n".join(parts)
