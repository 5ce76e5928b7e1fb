"""The `board` command."""

from tilewright.cli import options as o
from tilewright.cli.console import command
from tilewright.cli.groups import BoardOptions, ExampleOptions, HardwareOptions, with_groups
from tilewright.errors import InputError


@with_groups
def board(
    hardware: HardwareOptions,
    example: ExampleOptions,
    on_board: BoardOptions,
    folder: o.Folder,
    as_json: o.Json = False,
) -> None:
    """Write a board's bitstream, and a Python driver that runs the design through a serial port."""
    from tilewright import flow
    from tilewright.cli import tables

    with command(as_json) as console:
        if (system := on_board.build(hardware, example)) is None:
            raise InputError("Choose a board, as in --board ulx3s.")
        result = flow.board(system, folder, progress=console.progress)
        console.show(result.to_json(), tables.with_files(result.to_text(), result.files), passed=result.met)
