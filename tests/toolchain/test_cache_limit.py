import json
import os
import time

import pytest
from typer.testing import CliRunner

from tilewright import flow
from tilewright.cli.commands import app
from tilewright.errors import InputError
from tilewright.toolchain import cached, digest


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path))
    monkeypatch.setenv("TILEWRIGHT_CACHE_LIMIT", "0.0000035")


def result(cache, name):
    return cached(cache / "sim" / digest(name), lambda folder: (folder / "data").write_bytes(bytes(1000)))


def age(path, hours):
    os.utime(path, (time.time() - 3600 * hours,) * 2)


def test_the_results_used_longest_ago_go_first(tmp_path):
    folders = {name: result(tmp_path, name) for name in "abcd"}
    for hours, folder in zip([9, 8, 7, 6], folders.values(), strict=True):
        age(folder / ".complete", hours)
    result(tmp_path, "a")
    age(tmp_path / ".trimmed", 1)
    result(tmp_path, "e")
    assert [name for name, folder in folders.items() if folder.exists()] == ["a", "d"]
    assert flow.cache_status().used_bytes == 3000


def test_results_in_use_stay_over_the_limit(tmp_path):
    for name in "abcde":
        result(tmp_path, name)
        age(tmp_path / ".trimmed", 1)
    assert flow.cache_status().used_bytes == 5000


def test_clean_removes_results_and_nothing_else(tmp_path):
    done = result(tmp_path, "a")
    program = cached(tmp_path / "tools" / "other-1.0", lambda folder: (folder / "other").touch())
    own = [tmp_path / "sim" / "my_project", tmp_path / "objects" / digest("b")]
    for folder in own:
        folder.mkdir(parents=True)

    def fill(folder):
        printed = json.loads(CliRunner().invoke(app, ["tools", "--clean", "--json"]).stdout)
        assert printed["cache"]["freed_bytes"] == 1000 and folder.exists()

    cached(tmp_path / "synth" / digest("c"), fill)
    assert not done.exists() and (program / "other").exists() and all(folder.exists() for folder in own)
    assert (result(tmp_path, "a") / "data").exists()


@pytest.mark.parametrize("limit", ["5GB", "-1", "nan"])
def test_a_bad_limit_is_named(limit, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_LIMIT", limit)
    with pytest.raises(InputError, match="TILEWRIGHT_CACHE_LIMIT must be a number of gigabytes"):
        result(tmp_path, "a")
