"""The `tilewright` command."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    # A command keeps most of what it makes, so it looks for garbage seldom, and not at all as it ends.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # Models multiply integers, for which BLAS would start its threads in vain.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A name or a source line may hold letters that the console's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    from tilewright.cli.commands import app

    # Being told to stop unwinds as Ctrl-C does, which ends child programs and removes scratch files.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, lambda number, frame: sys.exit(128 + number))
    app(arguments, prog_name="tilewright")
