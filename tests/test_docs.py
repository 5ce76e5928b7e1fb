"""Runs the manual. Each page's blocks run in order, in a folder that holds `examples` and the page's sample data.

A block that starts with a file's name in a comment is saved. Other Python blocks are run, and so are shell blocks.
One that needs what no test has follows a line `<!-- not run: why -->`.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import doc_samples
import pytest

from tilewright import flow, hls
from tilewright.cli.commands import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n)?```(\w*)\n((?s:.*?))^```", re.MULTILINE)
FILE_NAME = re.compile(r"(?:#|/\*|//) (\w+\.(?:py|c|v))(?: \*/)?\n")
QUICK = ("tutorial.md",)


def runnable(page):
    blocks = BLOCK.findall(page.read_text())
    return [
        (language, text) for excuse, language, text in blocks if language not in ("", "diff") and not excuse
    ]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[] if page.name in QUICK else [pytest.mark.full])
        for page in PAGES
        if runnable(page)
    ],
)
def test_every_example_runs(page, tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    doc_samples.write(page.stem, tmp_path)
    session = ""
    for language, text in runnable(page):
        if named := FILE_NAME.match(text):
            (tmp_path / named[1]).write_text(text)
            continue
        if text.startswith(">>>"):
            (tmp_path / "session.txt").write_text(session := f"{session}{text}\n")
            command = [sys.executable, "-m", "doctest", "session.txt"]
        elif language == "python":
            (tmp_path / "block.py").write_text(text)
            command = [sys.executable, "block.py"]
        else:
            assert language == "sh", f"Name this block's file, or say why it is not run:\n{text}"
            command = ["sh", "-ec", re.sub(r"^pip install .*", "", text, flags=re.MULTILINE)]
        run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert run.returncode == 0, f"{text}\n{run.stdout}{run.stderr}"


def test_every_page_leads_with_an_example_and_is_in_the_navigation():
    listed = re.findall(r"[\w-]+\.md", (ROOT / "mkdocs.yml").read_text())
    assert sorted(listed) == sorted(page.name for page in PAGES[1:])
    assert [page.name for page in PAGES if "```" not in "".join(page.read_text().splitlines()[:16])] == []


def test_the_manual_names_every_command_function_and_design():
    commands, readme = (ROOT / "docs" / "commands.md").read_text(), PAGES[0].read_text()
    names = [command.name or command.callback.__name__ for command in app.registered_commands]
    assert [name for name in names if f"`tilewright {name}" not in commands] == []
    assert [name for name in flow.__all__ if name.islower() and f"`{name}(" not in commands] == []
    assert [name for name in flow.list_designs() if f"[`{name}`]" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.full
def test_the_site_builds_with_its_api_and_no_broken_anchor(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    api = (tmp_path / "api.html").read_text()
    shown = set(re.findall(r'id="tilewright\.[\w.]+\.(\w+)"', api))
    public = {name: getattr(module, name) for module in (flow, hls) for name in module.__all__}
    assert [name for name, value in public.items() if hasattr(value, "__name__") and name not in shown] == []
    assert "software model. Inputs that are not given" in api
