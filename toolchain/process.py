"""Runs an outside program so that it never outlives the call."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tilewright.errors import ToolError

_SHOWN_LINES = 20


def run(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    on_line: Callable[[str], None] | None = None,
    show_stderr: bool = False,
) -> str:
    """Run `command` and return what it printed, or raise `ToolError` with the end of that.

    `on_line` sees each line as it comes. On any exception, Ctrl-C included, the program and all that it
    started are killed.
    """
    name = Path(command[0]).name
    try:
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if show_stderr else subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        raise ToolError(f"Cannot start {name}: {error.strerror}.") from error
    lines = []
    with child:
        try:
            assert child.stdout is not None
            for line in child.stdout:
                lines.append(line)
                if on_line:
                    on_line(line.rstrip("\n"))
            status = child.wait()
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            raise
    if status:
        ending = f"was killed by signal {-status}" if status < 0 else f"failed with status {status}"
        raise ToolError(f"{name} {ending}.\n{''.join(lines[-_SHOWN_LINES:])}".rstrip())
    return "".join(lines)
