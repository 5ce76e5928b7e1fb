import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["commands.md", "simulation.md"])
def test_the_python_examples_run(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})
