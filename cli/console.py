"""Results go to standard output; progress and errors go to standard error."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import cast

import typer

from tilewright.errors import InputError, TilewrightError

_QUIET_SECONDS = 10
"""In a log, how long a step runs before its progress gets another line."""


class Console:
    """Collects a command's result, and shows its progress meanwhile."""

    def __init__(self) -> None:
        self.data: dict[str, object] = {}
        self.text = ""
        self.passed = True
        self._began = self._shown = time.monotonic()
        self._step = ""
        self._line_open = False

    def show(self, data: dict[str, object], text: str, *, passed: bool = True) -> None:
        self.data, self.text, self.passed = data, text, passed

    def warn(self, notes: list[str]) -> None:
        """Add what the readers of files noted to the result, where it is not there yet."""
        if notes:
            self.data["warnings"] = list(
                dict.fromkeys([*notes, *cast(list[str], self.data.get("warnings", []))])
            )
        if lines := [f"Warning: {note}" for note in notes if note not in self.text]:
            self.text = "\n".join([self.text.rstrip(), "", *lines])

    def progress(self, step: str, share: float | None) -> None:
        now = time.monotonic()
        line = f"[{now - self._began:5.1f} s] {step}" + (f" {share:.0%}" if share else "")
        heading = step.partition(":")[0]
        if sys.stderr.isatty():
            # The cursor rests at the start, so that whatever another program prints replaces the line.
            print(f"\x1b[K{line}", end="\r", file=sys.stderr, flush=True)
            self._line_open = True
        elif heading != self._step or now - self._shown > _QUIET_SECONDS:
            print(line, file=sys.stderr, flush=True)
            self._step, self._shown = heading, now

    def clear(self) -> None:
        if self._line_open:
            print("\x1b[K", end="", file=sys.stderr, flush=True)


@contextmanager
def command(as_json: bool) -> Iterator[Console]:
    """Runs a command's body, prints its result or its one error, and sets the exit status."""
    from tilewright.formats.files import guarding_inputs
    from tilewright.formats.notes import collecting

    console, notes = Console(), list[str]()
    try:
        try:
            # What a user's design prints must not get into the JSON.
            with (
                redirect_stdout(sys.stderr if as_json else sys.stdout),
                collecting() as notes,
                guarding_inputs(),
            ):
                yield console
        except MemoryError as error:
            raise InputError("There is not enough memory for this job. Use smaller sizes.") from error
        finally:
            console.clear()
    except TilewrightError as error:
        print(*(f"Warning: {note}" for note in notes), f"Error: {error}", sep="\n", file=sys.stderr)
        if as_json:
            print(json.dumps({"passed": False, "error": str(error)} | ({"warnings": notes} if notes else {})))
        raise typer.Exit(error.exit_status) from None
    console.warn(notes)
    print(json.dumps(console.data, indent=2) if as_json else console.text.rstrip())
    if not console.passed:
        raise typer.Exit(1)
