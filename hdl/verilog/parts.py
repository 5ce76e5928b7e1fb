"""Parts of a design that the writer here treats specially. Any other back end sees plain Amaranth."""

from __future__ import annotations

from collections.abc import Mapping

from amaranth.hdl import Elaboratable, Instance, Module, Signal, Value

KNOWN = "$known"


class Writer:
    """The platform that each `elaborate` is given while `to_verilog` reads a design."""


class Foreign(str):
    """The name of a module that the user wrote, for an `Instance`. It leads back to the module's `files`, by name."""

    files: Mapping[str, bytes]
    declared: object
    """What the user said of its ports and its model, if anything."""

    def __new__(cls, name: str, files: Mapping[str, bytes], declared: object = None) -> Foreign:
        foreign = super().__new__(cls, name)
        foreign.files, foreign.declared = files, declared
        return foreign


class _Known(Elaboratable):
    def __init__(self, word: Value) -> None:
        self.word, self.known = word, Signal(name="known", init=1)

    def elaborate(self, platform: object) -> Module | Instance:
        # Amaranth's own back end gives every RAM initial contents, so there no word is X.
        return (
            Instance(KNOWN, i_word=self.word, o_known=self.known)
            if isinstance(platform, Writer)
            else Module()
        )


def is_known(m: Module, word: Value) -> Value:
    """1 to synthesis. To a simulator, 0 while any bit of `word` is X."""
    m.submodules += (test := _Known(word))
    return test.known
