"""All that a release offered is still offered. Each folder here is the record of one release, and never changes."""

import csv
import functools
import json
from pathlib import Path

import pytest
from release import surface

from tilewright import flow

ANNOUNCED = [("(1 - relu)", "((1 - relu) | (y_zero < 0))")]
"""What a record holds, and what it has become by a change that CHANGELOG.md gives the upgrade step for."""
COMPILED = ("/image/shape", "/scratch/shape")
"""Sizes that follow from what the compiler makes of a network. CHANGELOG.md says to generate images again."""
REMOVED = {"Design.image"}
"""The members that a record holds, and whose removal CHANGELOG.md announces."""
RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/api.json"))


interface, model_output = map(functools.cache, (surface.interface, surface.model_output))


def recorded(part, long=()):
    return [
        pytest.param(name, value, id=f"{release.name}-{name}", marks=[pytest.mark.full] * (name in long))
        for release in RELEASES
        for name, value in json.loads((release / f"{part}.json").read_text()).items()
    ]


def lost(then, now, path=""):
    """What `then` holds and `now` does not. Dictionaries may have gained keys."""
    if not isinstance(then, dict) or not isinstance(now, dict):
        return (
            []
            if then == now or (then, now) in ANNOUNCED or path.endswith(COMPILED)
            else [f"{path}: was {then}, is {now}"]
        )
    return [
        problem
        for key, value in then.items()
        for problem in (lost(value, now[key], f"{path}/{key}") if key in now else [f"{path}/{key} is gone"])
    ]


def still_callable(then, now):
    """Whether every call that suited the signature `then` means the same under `now`."""
    if then is None:
        return True
    positional = [row for row in then if row[1].startswith("POSITIONAL")]
    by_name = {row[0]: row for row in now}
    kept = [row[0] for row in now[: len(positional)]] == [row[0] for row in positional] and all(
        name in by_name and default in (None, by_name[name][2]) for name, _, default in then
    )
    added = [row for row in now if row[0] not in {name for name, _, _ in then}]
    return kept and all(default is not None or kind.startswith("VAR") for _, kind, default in added)


@pytest.mark.parametrize(("module", "then"), recorded("api"))
def test_names_and_signatures(module, then):
    now = surface.api(module)
    assert then.keys() - now.keys() == set()
    for name, entry in then.items():
        assert still_callable(entry["signature"], now[name]["signature"]), name
        for member, signature in entry["members"].items():
            if f"{name}.{member}" in REMOVED:
                continue
            assert member in now[name]["members"], f"{name}.{member}"
            assert still_callable(signature, now[name]["members"][member]), f"{name}.{member}"


@pytest.mark.parametrize(("command", "then"), recorded("flags"))
def test_flags(command, then):
    assert lost(then, surface.flags()[command]) == []


@pytest.mark.parametrize(("command", "then"), recorded("json", surface.LONG))
def test_json_keys(command, then, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert lost(then, surface.keys(surface.printed(surface.COMMANDS[command]))) == []


@pytest.mark.parametrize(("name", "then"), recorded("interfaces"))
def test_ports_registers_and_layouts(name, then):
    now = {variant: interface(surface.designs()[name], **surface.VARIANTS[variant]) for variant in then}
    assert lost(then, now) == []
    assert {variant: list(now[variant]["ports"]) for variant in then} == {
        variant: list(then[variant]["ports"]) for variant in then
    }


@pytest.mark.parametrize(("name", "then"), recorded("outputs"))
def test_model_outputs(name, then):
    assert model_output(surface.designs()[name]) == then


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
class TestStoredFiles:
    def test_an_imported_config_gives_the_same_output(self, release):
        then = json.loads((release / "imported.json").read_text())
        assert surface.imported_output(release / "import" / "config.toml") == then

    def test_a_manifest_builds_its_design_again(self, release):
        then = json.loads((release / "smooth.json").read_text())
        choices = {"target": then["target"], "clock": then["clock_mhz"], "socket": then["socket"]}
        now = surface.interface(surface.SMOOTH, parameters=then["parameters"], **choices)
        assert lost(surface.without(surface.without(then, "doc"), "generator"), now) == []

    def test_reports_and_sweeps_keep_their_format(self, release, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        for command in ("run", "explore"):
            surface.printed(surface.COMMANDS[command])
        for name in ("smooth.report.json", "explore.json"):
            then, now = (json.loads((folder / name).read_text()) for folder in (release, tmp_path / "out"))
            then = surface.without(surface.without(then, "cells"), "operators")
            assert (now["format"], lost(surface.keys(then), surface.keys(now))) == (then["format"], [])
        then, now = (
            next(csv.reader((f / "explore.csv").read_text().splitlines()))
            for f in (release, tmp_path / "out")
        )
        assert now[: len(then)] == then


@pytest.mark.parametrize(
    "path", sorted(surface.HERE.glob("*/smooth.closure.json")), ids=lambda p: p.parent.name
)
def test_a_closure_file_is_applied(path):
    then = json.loads(path.read_text())
    built = flow.build(surface.SMOOTH, target=then["target"], clock=then["clock_mhz"], closure=path)
    assert (built.seed, dict(built.design.platform.margins_ns)) == (then["seed"], then["margins_ns"])
