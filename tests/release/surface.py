"""What users can depend on, as JSON values.

`python tests/release/surface.py COMMIT`, with that commit installed, records a release in the folder `COMMIT`.
"""

import contextlib
import dataclasses
import hashlib
import importlib
import inspect
import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import typer.main
from typer.testing import CliRunner

from tilewright import flow
from tilewright.cli.commands import app

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
MODULES = [
    "errors",
    "flow",
    "formats",
    "hls",
    "hls.kernel",
    "hls.library.arithmetic",
    "hls.library.dsp",
    "hls.library.dsp.signals",
    "hls.library.elementary",
    "hls.library.vision",
    "sim",
]
VARIANTS = {"axi": {}, "dma": {"dma": True}, "esp": {"socket": "esp"}, "litex": {"socket": "litex"}}
SMOOTH, COUNT, SPOTTER = (str(HERE / name) for name in ("smooth.py", "count.py", "9a01015/spotter.tflite"))
ECP5 = ["--target", "ecp5", "--clock", "100", "--device", "12k"]
COMMANDS = {
    "list": ["list"],
    "describe": ["list", "gemm"],
    "generate": ["generate", SMOOTH, "-o", "out"],
    "model": ["model", SMOOTH],
    "sim": ["sim", SMOOTH, "--simulator", "icarus"],
    "sim memory": ["sim", "gemm", "-p", "macs=2", "-p", "tile=4", "--simulator", "icarus"]
    + [word for size in "mnk" for word in ("--set", f"{size}=3")],
    "synth": ["synth", SMOOTH, "--target", "ice40"],
    "run": ["run", SMOOTH, "-o", "out", "--simulator", "icarus", "--target", "ice40"],
    "explore": [
        "explore",
        SMOOTH,
        "-o",
        "out",
        "-p",
        "lanes=1,2",
        "--simulator",
        "icarus",
        "--target",
        "ice40",
    ],
    "tools": ["tools"],
    "model procedure": ["model", COUNT],
    "sim procedure": ["sim", COUNT, "--simulator", "icarus"],
    "model network": ["model", SPOTTER],
    "close": ["synth", SMOOTH, *ECP5, "--close"],
    "soc": ["soc", COUNT],
    "board": ["board", SMOOTH, "--board", "icebreaker", "-o", "out"],
}
LONG = ("close", "soc", "board")


def signature(function):
    """A row for each parameter: its name, its kind, and its default if it has one."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in parameters]


def members(cls):
    names = {name for name in dir(cls) if not name.startswith("_")}
    names |= {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    found = {name: inspect.getattr_static(cls, name, None) for name in sorted(names)}
    return {name: signature(item) if inspect.isfunction(item) else None for name, item in found.items()}


def api(name):
    module = importlib.import_module(f"tilewright.{name}")
    own = [key for key, item in vars(module).items() if getattr(item, "__module__", None) == module.__name__]
    items = {key: getattr(module, key) for key in getattr(module, "__all__", own) if not key.startswith("_")}
    return {
        key: {"signature": signature(item), "members": members(item) if inspect.isclass(item) else {}}
        for key, item in items.items()
    }


def flags():
    return {
        name: {
            flag: repr(option.default)
            for option in command.params
            for flag in option.opts + option.secondary_opts
        }
        for name, command in typer.main.get_command(app).commands.items()
    }


def interface(design, **choices):
    """The ports, registers, parameters and data layouts of a design."""
    manifest = flow.build(design, **choices).manifest
    return without({key: value for key, value in manifest.items() if key != "generator"}, "doc")


def model_output(design):
    """A digest of each output of the default job."""
    outputs = flow.model(design).outputs
    return {
        name: hashlib.sha256(repr(array.tolist()).encode()).hexdigest() for name, array in outputs.items()
    }


def without(value, key):
    return {k: without(v, key) for k, v in value.items() if k != key} if isinstance(value, dict) else value


def keys(value):
    """The keys of a JSON value at every depth. A list stands for all that its items have."""
    if isinstance(value, list):
        return {key: below for item in value for key, below in keys(item).items()}
    return {key: keys(item) for key, item in value.items()} if isinstance(value, dict) else {}


def printed(arguments):
    result = CliRunner().invoke(app, [*arguments, "--json"])
    assert result.exit_code == 0, result.output
    # Which cells and operators a design takes is a result, and no part of the format.
    return without(without(json.loads(result.stdout), "cells"), "operators")


def designs():
    files = [
        *sorted(ROOT.glob("examples/*.py")),
        *sorted(ROOT.glob("examples/dsp/*.py")),
        Path(COUNT),
        Path(SPOTTER),
    ]
    return {name: name for name in flow.list_designs()} | {file.stem: str(file) for file in files}


def imported_output(config):
    built = flow.build("conv", config=config)
    inputs = flow.read_inputs(built, {}, config=config)
    return flow.model(built, inputs, flow.read_settings(config)).outputs["y"].tolist()


def promised(entries):
    """Of a class, a user may call the constructor and use the members that a user's page names."""
    pages = [ROOT / "README.md", *set(ROOT.glob("docs/*.md")) - {ROOT / "docs/architecture.md"}]
    manual = "".join(page.read_text() for page in pages)
    words, called = set(re.findall(r"\w+", manual)), set(re.findall(r"(\w+)\(", manual))
    return {
        name: {
            "signature": entry["signature"] if name in called or not entry["members"] else None,
            "members": {member: each for member, each in entry["members"].items() if member in words},
        }
        for name, entry in entries.items()
    }


def record(folder):
    found = {"api": {name: promised(api(name)) for name in MODULES}, "flags": flags()}
    found["interfaces"] = {
        name: {
            variant: interface(design, **VARIANTS[variant])
            for variant in (VARIANTS if name in flow.list_designs() else ["axi"])
        }
        for name, design in designs().items()
    }
    found["outputs"] = {name: model_output(design) for name, design in designs().items()}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        found["json"] = {name: keys(printed(arguments)) for name, arguments in COMMANDS.items()}
        for name in ("smooth.json", "smooth.report.json", "explore.json", "explore.csv"):
            (folder / name).write_text(Path("out", name).read_text())
        (folder / "smooth.closure.json").write_text(Path("smooth.closure.json").read_text())
    rng = np.random.default_rng(0)
    weights = {"conv.weight": rng.normal(size=(3, 2, 3, 3)), "conv.bias": rng.normal(size=3)}
    flow.import_weights("conv", folder / "import", weights, "conv", rng.random((1, 4, 5, 2)), {"macs": 4})
    found["imported"] = imported_output(folder / "import" / "config.toml")
    for part, value in found.items():
        rows = (
            [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in value.items()]
            if isinstance(value, dict)
            else None
        )
        text = "{\n" + ",\n".join(rows) + "\n}" if rows else json.dumps(value)
        (folder / f"{part}.json").write_text(text + "\n")


if __name__ == "__main__":
    record((HERE / sys.argv[1]).resolve())
