"""Makes the manual's table of operators from the readers' own. `python tests/operator_table.py` rewrites it."""

import re
import sys
from pathlib import Path

from tilewright.formats.networks.operators import ONNX_OPERATORS, TFLITE_OPERATORS
from tilewright.hls.networks import operators  # noqa: F401 (it fills those tables)

PAGE = Path(__file__).parents[1] / "docs" / "networks.md"


def table():
    """A row for each file of operators, under the first sentence of its docstring."""
    sides = TFLITE_OPERATORS, ONNX_OPERATORS
    rows = ["| Layers | TFLite | ONNX |", "|---|---|---|"]
    for family in sorted({form.read.__module__ for side in sides for form in side.values()}):
        names = (
            sorted(name for name, form in side.items() if form.read.__module__ == family and " " not in name)
            for side in sides
        )
        cells = [", ".join(f"`{name}`" for name in each) for each in names]
        rows.append(f"| {sys.modules[family].__doc__.split('.')[0]} | {' | '.join(cells)} |")
    return "\n".join(rows) + "\n"


def page():
    """The manual's page, with today's table."""
    return re.sub(r"\| Layers \| TFLite .*\n(\|.*\n)*", lambda _: table(), PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(page())
