"""A class name means one thing in the whole source, so a reader can search for it."""

import ast
import tomllib
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
ALLOWED = {
    # Each generator has one, in the same role.
    "Parameters": ("generators/",),
    # Users subclass the dataflow graph's, and the expression graph's is private to the compiler.
    "Node": ("hls/graph/node.py", "hls/ir/graph.py"),
}


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for folder in (*FOLDERS, "benchmarks"):
        for path in (ROOT / folder).rglob("*.py"):
            file = path.relative_to(ROOT).as_posix()
            for statement in ast.parse(path.read_text()).body:
                if isinstance(statement, ast.ClassDef):
                    files[statement.name].append(file)
    shared = {
        name: found
        for name, found in files.items()
        if len(found) > 1 and not all(file.startswith(ALLOWED.get(name, ())) for file in found)
    }
    assert shared == {}
