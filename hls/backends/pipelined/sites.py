"""The places at which a step reads or writes a variable or a buffer."""

import functools
from dataclasses import dataclass

from tilewright.hls.analysis.banking import Banking, BankSet
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import Buffer, Place, Spacing
from tilewright.hls.ir.graph import Node, Operation
from tilewright.hls.values.source import Line


class Read(ops.Stored):
    """A variable, as the steps before left it."""

    variable: Node


class Fetch(Operation):
    """The element at an address, as the steps before left it."""

    buffer: Buffer
    kind = "load"


@dataclass(eq=False)
class Access:
    store: Node | Buffer
    value: Node
    """For a read, the node that stands for it."""
    when: int
    writes: bool = False
    address: Node | None = None
    subscripts: tuple[Node, ...] | None = None
    """None for a variable, and for a write to a whole word."""
    line: Line | None = None
    mask: Node | None = None
    """Of a write to a word of a packed buffer: the lanes that it changes, if not all."""
    spacing: Spacing | None = None

    @property
    def name(self) -> str:
        return self.store.name if isinstance(self.store, Buffer) else self.store.op.kind

    @property
    def in_ram(self) -> bool:
        return isinstance(self.store, Buffer) and self.store.place is not Place.REGISTERS

    @property
    def in_memory(self) -> bool:
        """Whether the RAM is only a cache."""
        return isinstance(self.store, Buffer) and self.store.place is Place.MEMORY

    @property
    def fills(self) -> bool:
        return self.address is not None and self.subscripts is None

    @functools.cached_property
    def reach(self) -> BankSet | None:
        """Of one element of a buffer."""
        if isinstance(self.store, Node) or self.subscripts is None:
            return None
        return Banking.of(self.store).reach(self.subscripts)

    def steps_from(self, other: "Access") -> float:
        """The fewest steps between the two, where they belong to different steps and one needs the other."""
        return self.spacing.iterations if self.spacing and self.spacing is other.spacing else 1

    def avoids(self, other: "Access") -> bool:
        """Whether the two use different banks, when they belong to one step."""
        return bool(self.reach and other.reach and self.reach.avoids(other.reach))

    def shares_a_bank(self, other: "Access") -> bool:
        """Whether the two may use one bank, when they belong to different steps."""
        return not (self.reach and other.reach) or bool(self.reach.banks & other.reach.banks)

    @functools.cached_property
    def _sums(self) -> list[tuple[ex.Affine, int]]:
        """Each subscript as a sum, and again with its cuts looked through, with the bits in which that is right."""
        sums = []
        for subscript in self.subscripts or ():
            widths = [64]

            def through(node: Node, widths: list[int] = widths) -> Node | None:
                widths += [node.op.to.width] if isinstance(node.op, ops.Bits) else []
                return node.args[0] if isinstance(node.op, ops.Bits) else None

            sums += [(ex.affine(subscript), 64), (ex.affine(subscript, through), min(widths))]
        return sums

    def differs(self, other: "Access") -> bool:
        """Whether the two surely use different elements, when they belong to one step."""
        pairs = zip(self._sums, other._sums, strict=False)
        return any((ex.gap(a, b) or 0) % (1 << min(bits, more)) for (a, bits), (b, more) in pairs)

    def moves_with(self, other: "Access") -> bool:
        """Whether all their subscripts differ by constants."""
        pairs = zip(self._sums[1::2], other._sums[1::2], strict=False)
        return all(ex.gap(a, b) is not None for (a, _), (b, _) in pairs)
