"""What any part of the reader raises for code that it cannot take. `reader.read` adds the user's line."""

from dataclasses import dataclass


@dataclass
class Refusal(Exception):
    problem: str
    fix: str


class Raises(Refusal):
    """Python raises for operands of these kinds. If they may also have other kinds, this is only a fault."""


class Consequence(Refusal):
    """This line reads what a refused line should have set, so there is nothing new to tell."""


@dataclass
class NeedsConstants(Exception):
    """These scalar arguments decide a shape, so the source is read again with their example values."""

    names: set[str]


@dataclass
class NeedsCopy(Exception):
    """The constant array that this expression makes is stored to, so the source is read again with a buffer for it."""

    maker: object
