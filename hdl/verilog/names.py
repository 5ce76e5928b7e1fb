"""Plain Verilog names."""

import re
from collections import Counter
from functools import lru_cache

from tilewright.hdl.keywords import KEYWORDS

OWN = "own"
"""A register whose name has this word in it is not merged with others that hold the same value."""


@lru_cache(maxsize=4096)
def identifier(text: str) -> str:
    """`text` with everything that a plain Verilog name cannot hold turned into underscores."""
    plain = re.sub(r"[^A-Za-z0-9_]+", "_", text)
    return plain if plain and not plain[0].isdigit() else f"_{plain}"


class Names:
    """The names that are taken in one scope."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._copies: Counter[str] = Counter()

    def is_free(self, name: str) -> bool:
        return name not in self._taken and name not in KEYWORDS

    def claim(self, wanted: str) -> str:
        """`wanted`, or else that with a number from 2 up."""
        name = wanted = identifier(wanted)
        while not self.is_free(name):
            self._copies[wanted] += 1
            name = f"{wanted}_{self._copies[wanted] + 1}"
        self._taken.add(name)
        return name
