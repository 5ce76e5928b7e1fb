"""What a flat list of statements has in place of loops and branches."""

from dataclasses import dataclass, field

from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Assert, Assign, Load, Put, Store
from tilewright.hls.ir.graph import Node


class Mark:
    """Where jumps go."""


@dataclass(eq=False)
class Jump:
    """`moves` happen all at once, and only if it is taken."""

    to: Mark
    when: Node = ex.TRUE
    moves: dict[Node, Node] = field(default_factory=dict)


class WordStore(Store):
    """Gives its value to a whole word, in every bank. Its one subscript is the word's number."""


Instruction = Assign | Load | Store | Put | Assert | Jump | Mark
