"""Runs the manual: a Python block that starts with a file name is saved, and a shell block after it is run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# (\w+\.py)\n")


def worked_pages():
    for page in PAGES:
        if any(FILE_NAME.match(text) for _, text in BLOCK.findall(page.read_text())):
            yield pytest.param(
                page, id=page.name, marks=[] if page.name == "tutorial.md" else [pytest.mark.full]
            )


@pytest.mark.parametrize("page", list(worked_pages()))
def test_worked_examples(page, tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    commands = 0
    for language, text in BLOCK.findall(page.read_text()):
        if named := FILE_NAME.match(text):
            (tmp_path / named[1]).write_text(text)
        elif language == "sh" and any(saved.name in text for saved in tmp_path.glob("*.py")):
            run = subprocess.run(
                ["sh", "-ec", text], cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert run.returncode == 0, f"{text}\n{run.stdout}{run.stderr}"
            commands += 1
    assert commands


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
