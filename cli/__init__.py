"""The `tilewright` command."""

import signal
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    from tilewright.cli.commands import app

    # Being told to stop unwinds as Ctrl-C does, which ends child programs and removes scratch files.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, lambda number, frame: sys.exit(128 + number))
    app(arguments, prog_name="tilewright")
