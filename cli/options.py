"""The arguments that several commands share."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from tilewright.cli import completion
from tilewright.errors import InputError

TARGET = "xcup"
_BUILD, _JOB, _BENCH = "Hardware", "Job", "Simulation"


def _unless_default(context: Context, value: str) -> str | None:
    """A board or a library chooses the target, unless the user did."""
    source = context.get_parameter_source("target")
    return None if source and source.name == "DEFAULT" else value


Design = Annotated[
    str,
    Argument(
        metavar="DESIGN",
        help="A shipped design's name, FILE.py[:NAME] for a design or a plain function, or a .tflite or .onnx model.",
        autocompletion=completion.designs,
    ),
]
Folder = Annotated[Path, Option("-o", "--output", metavar="DIR", help="Where to write the files.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else.")]

Parameters = Annotated[
    list[str] | None,
    Option("-p", "--parameter", metavar="KEY=VALUE", help="A build-time parameter.", rich_help_panel=_BUILD),
]
Config = Annotated[
    Path | None, Option(metavar="FILE.toml", help="Parameters from a file; -p wins.", rich_help_panel=_BUILD)
]
Name = Annotated[
    str | None, Option("--name", metavar="NAME", help="Top module and file name.", rich_help_panel=_BUILD)
]
Socket = Annotated[
    str,
    Option(
        metavar="NAME",
        help="The ports: axi, plain, esp or litex.",
        autocompletion=completion.sockets,
        rich_help_panel=_BUILD,
    ),
]
Target = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="xcup, xc7, ecp5, ice40 or asic.",
        callback=_unless_default,
        autocompletion=completion.targets,
        rich_help_panel=_BUILD,
    ),
]
Clock = Annotated[
    float | None,
    Option(
        metavar="MHZ", help="The clock to schedule for; the target has a default.", rich_help_panel=_BUILD
    ),
]
Closure = Annotated[
    Path | None,
    Option(metavar="FILE.json", help="Build the Verilog that --close chose.", rich_help_panel=_BUILD),
]
Calibration = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Typical inputs, .npy or .npz, to quantise a float .onnx model.",
        rich_help_panel=_BUILD,
    ),
]

Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A run-time register.", rich_help_panel=_JOB)
]
Inputs = Annotated[
    list[str] | None,
    Option(
        "--in",
        metavar="NAME=FILE",
        help="Input data; seeded and random if left out. FILE:columns=2,3 or FILE:channel=1 reads a part. "
        "A network's picture takes :resize, :range=-1,1, :mean=M and :std=S.",
        rich_help_panel=_JOB,
    ),
]
ExampleSettings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A plain function's example number.", rich_help_panel=_BUILD),
]
ExampleInputs = Annotated[
    list[str] | None,
    Option("--in", metavar="NAME=FILE", help="A plain function's example array.", rich_help_panel=_BUILD),
]
Outputs = Annotated[
    list[str] | None,
    Option(
        "--out",
        metavar="NAME=FILE",
        help="Where to save an output. FILE:real saves a network's as real values.",
        rich_help_panel=_JOB,
    ),
]
Seed = Annotated[int, Option(metavar="N", help="Seed of random data and stalls.", rich_help_panel=_JOB)]

Simulator = Annotated[
    str,
    Option(
        metavar="verilator|icarus",
        help="The simulator.",
        autocompletion=completion.simulators,
        rich_help_panel=_BENCH,
    ),
]
Stall = Annotated[
    float, Option(metavar="P", help="Chance that each bus channel pauses in a cycle.", rich_help_panel=_BENCH)
]
Latency = Annotated[
    int, Option(metavar="N", help="The memory's read latency, in cycles.", rich_help_panel=_BENCH)
]
Accuracy = Annotated[bool, Option("--accuracy", help="Compare with exact casts and constants, line by line.")]
MaxCycles = Annotated[int, Option("--max-cycles", min=1, help="How long a procedure may run.")]
Waves = Annotated[bool, Option("--waves", help="Write the waveforms to NAME.vcd.", rich_help_panel=_BENCH)]

_ROUTE = "Place and route"
Pnr = Annotated[
    bool,
    Option(
        "--pnr", help="Place and route, for ecp5 or ice40, to find the clock rate.", rich_help_panel=_ROUTE
    ),
]
Device = Annotated[
    str | None,
    Option(metavar="NAME", help="Such as 25k or hx8k; 85k or up5k by default.", rich_help_panel=_ROUTE),
]
Speed = Annotated[
    int | None, Option(metavar="6|7|8", help="The ECP5's speed grade; 8 by default.", rich_help_panel=_ROUTE)
]
Close = Annotated[
    bool,
    Option(
        "--close",
        help="Schedule and route again until the clock is met, and write NAME.closure.json.",
        rich_help_panel=_ROUTE,
    ),
]
Tries = Annotated[
    int | None, Option(metavar="N", help="The most routes for --close; 6 by default.", rich_help_panel=_ROUTE)
]
RequireClock = Annotated[
    bool,
    Option("--require-clock", help="Route, and exit with 1 if the clock is missed.", rich_help_panel=_ROUTE),
]

_ASIC = "Standard cells"
Liberty = Annotated[
    list[Path] | None,
    Option(
        metavar="FILE.lib",
        help="A library of cells or of macros, or its .gz; implies --target asic.",
        rich_help_panel=_ASIC,
    ),
]
DontUse = Annotated[
    list[str] | None,
    Option(metavar="PATTERN", help="Cells to leave out, such as '*_dly*'.", rich_help_panel=_ASIC),
]
Macros = Annotated[
    Path | None,
    Option(metavar="FILE.v", help="Modules that build the RAMs from macros.", rich_help_panel=_ASIC),
]

_BOARD = "Board"
Board = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="ulx3s, orangecrab, colorlight (v7), colorlight_v8 or icebreaker.",
        autocompletion=completion.boards,
        rich_help_panel=_BOARD,
    ),
]
BoardDevice = Annotated[
    str | None,
    Option(metavar="NAME", help="The board's FPGA, such as 25k, if it has variants.", rich_help_panel=_BOARD),
]
Baud = Annotated[
    int | None,
    Option(metavar="N", help="The serial line's rate; 1000000 by default.", rich_help_panel=_BOARD),
]
Memory = Annotated[
    int | None,
    Option(metavar="KIB", help="The on-chip memory; the board has a default.", rich_help_panel=_BOARD),
]
Port = Annotated[
    str | None,
    Option(metavar="PORT", help="Run on the board at this serial port.", rich_help_panel=_BOARD),
]


def grouped(option: str, items: list[str] | None) -> dict[str, list[str]]:
    """The values of a repeated KEY=VALUE option, by key."""
    groups: dict[str, list[str]] = {}
    for item in items or []:
        key, _, value = item.partition("=")
        if not key.strip() or not value.strip():
            form = "NAME=FILE" if option in ("--in", "--out") else "KEY=VALUE"
            raise InputError(
                f"{option} takes {form}, not {item!r}. `tilewright list DESIGN` shows the names."
            )
        groups.setdefault(key.strip(), []).append(value.strip())
    return groups


def assigned(option: str, items: list[str] | None) -> dict[str, str]:
    """The same for an option in which a key has one value."""
    groups = grouped(option, items)
    for key, values in groups.items():
        if len(set(values)) > 1:
            raise InputError(f"{option} gives {key} both {values[0]} and {values[-1]}. Give it once.")
    return {key: values[0] for key, values in groups.items()}


def registers(items: list[str] | None) -> dict[str, float | list[float]]:
    """A number for each key, or a list where the value has commas."""
    return {
        key: [_number(key, part.strip()) for part in text.strip("[]").split(",")]
        if "," in text
        else _number(key, text)
        for key, text in assigned("--set", items).items()
    }


def _number(key: str, text: str) -> float:
    if text.lower() in ("false", "true"):
        return text.lower() == "true"
    with suppress(ValueError):
        return int(text, 10 if text.lstrip("+-").isdigit() else 0)
    try:
        return float(text)
    except ValueError:
        raise InputError(f"Register {key} takes a number, such as 12, 0x1F or 0.5, not {text!r}.") from None
