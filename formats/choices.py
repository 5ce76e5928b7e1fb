"""What the user says of a file after its name, as in `iq.csv:columns=2,3`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tilewright.errors import InputError

ALL = "all"
_CHOICE = re.compile(r":(\w+(?==)|resize|real)(?:=([^:]*))?")
"""Those that are named here need no value."""
_CHOSEN = re.compile(rf"(.+?)((?:{_CHOICE.pattern})+)")


@dataclass(frozen=True)
class DataFile:
    """A file, and the choices that followed its name."""

    path: Path
    choices: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, given: str | Path) -> "DataFile":
        path = Path(given).expanduser()
        if not (parts := _CHOSEN.fullmatch(str(path))) or path.exists():
            return cls(path)
        pairs = _CHOICE.findall(parts[2])
        if len(dict(pairs)) < len(pairs):
            raise InputError(f"{given} makes one choice twice. Give each once.")
        return cls(Path(parts[1]), dict(pairs))

    def allow(self, keys: Sequence[str]) -> None:
        for key in self.choices:
            if key not in keys:
                raise InputError(f"{self.path} has no choice {key!r}. It has: {', '.join(keys) or 'none'}.")

    def spelled(self, **more: object) -> str:
        """What to write for this file with `more` choices."""
        return self.path.name + "".join(
            f":{key}={value}".removesuffix("=") for key, value in (self.choices | more).items()
        )

    def number(self, key: str, legal: Sequence[int]) -> int | None:
        """The value of a choice, if it was made."""
        if (text := self.choices.get(key)) is None:
            return None
        if not text.isdecimal() or int(text) not in legal:
            span = f"from {legal[0]} to {legal[-1]}" if isinstance(legal, range) else f"one of {legal}"
            raise InputError(f"For {self.path}, {key} must be {span}, not {text!r}.")
        return int(text)

    def picked(self, key: str, count: int, names: Sequence[str] = ()) -> list[int] | None:
        """Which of `count` columns or the like were chosen, by name or by number from 0, in the order given."""
        if (text := self.choices.get(key)) is None:
            return None
        if text == ALL:
            return list(range(count))
        known = {name.lower(): n for n, name in enumerate(names[:count]) if names.count(name) == 1}
        known |= {str(n): n for n in range(count)}
        items = [item.strip().lower() for item in text.split(",")]
        if unknown := [item for item in items if item not in known]:
            named = f", or names from {', '.join(filter(None, names))}" if any(names) else ""
            raise InputError(
                f"For {self.path}, {key} must be {ALL}, or numbers from 0 to {count - 1}{named}; not {unknown[0]!r}."
            )
        return [known[item] for item in items]
