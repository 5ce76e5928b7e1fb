"""What any part of the reader raises for code that it cannot take. `reader.read` adds the user's line."""

from dataclasses import dataclass


@dataclass
class Refusal(Exception):
    problem: str
    fix: str


class Raises(Refusal):
    """Python raises for operands of these kinds. If they may also have other kinds, this is only a fault."""
