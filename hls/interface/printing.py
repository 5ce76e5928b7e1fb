"""Keeps the start of what a user's function prints."""

import io

MOST_CHARACTERS = 10_000


class Printout(io.StringIO):
    """Stands in for standard output. Its memory is bounded, however long a loop prints."""

    _left_out = 0

    def write(self, text: str, /) -> int:
        kept = super().write(text[: MOST_CHARACTERS - self.tell()])
        self._left_out += len(text) - kept
        return len(text)

    def __str__(self) -> str:
        return self.getvalue() + f"\n[{self._left_out:,} more characters were printed]\n" * bool(
            self._left_out
        )
