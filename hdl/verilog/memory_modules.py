"""Memories as modules of their own, for an ASIC: a ROM as logic, and a RAM in a form that a macro can replace."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from amaranth.hdl import ClockSignal, Fragment, Instance, Shape
from amaranth.hdl._mem import MemoryInstance
from amaranth.utils import ceil_log2

LEAST_WORDS, LEAST_BITS = 32, 1024
"""A smaller RAM is left to flip-flops."""


@dataclass(frozen=True)
class RamShape:
    """A RAM with one write port and one clocked read port. Its module's name says all of this."""

    words: int
    width: int
    enables: int
    """Write enables, each for an equal part of a word."""
    read_first: bool
    """Whether a read of the word that is being written must give the old one. If not, it may give anything."""

    @property
    def name(self) -> str:
        return (
            f"ram_{self.words}x{self.width}"
            + f"_e{self.enables}" * (self.enables > 1)
            + "_rf" * self.read_first
        )

    @classmethod
    def named(cls, module: str, top: str) -> "RamShape | None":
        found = re.fullmatch(rf"{top}_ram_(\d+)x(\d+)(?:_e(\d+))?(_rf)?", module)
        return found and cls(int(found[1]), int(found[2]), int(found[3] or 1), bool(found[4]))

    def verilog(self, module: str) -> str:
        address, word, part = _bits(ceil_log2(self.words)), _bits(self.width), self.width // self.enables
        written = "wr_data" if self.enables == 1 else "words[wr_addr] & ~mask | wr_data & mask"
        mask = ", ".join(f"{{{part}{{wr_en[{n}]}}}}" for n in reversed(range(self.enables)))
        lines = [
            f"// To supply a macro for this RAM, define {module}_EXTERNAL.",
            f"`ifndef {module}_EXTERNAL",
            f"module {module}(clk, wr_en, wr_addr, wr_data, rd_en, rd_addr, rd_data);",
            "  input clk, rd_en;",
            f"  input {_bits(self.enables)} wr_en;",
            f"  input {address} wr_addr, rd_addr;",
            f"  input {word} wr_data;",
            f"  output reg {word} rd_data;",
            f"  reg {word} words [0:{self.words - 1}];",
            *[f"  wire {word} mask = {'wr_en' if part == 1 else '{' + mask + '}'};"] * (self.enables > 1),
            "  always @(posedge clk) begin",
            f"    if (|wr_en) words[wr_addr] <= {written};",
            "    if (rd_en) rd_data <= words[rd_addr];",
            "  end",
            "endmodule",
            "`endif",
        ]
        return "\n".join(lines) + "\n"


class MemoryModules:
    """Replaces the memories of fragments with instances. `texts` has their modules, which `claim` names."""

    def __init__(self, claim: Callable[[str], str]) -> None:
        self._claim = claim
        self._names: dict[object, str] = {}
        self.texts: list[str] = []

    def replace_in(self, fragment: Fragment) -> None:
        for place, (child, *rest) in enumerate(fragment.subfragments):
            if isinstance(child, MemoryInstance):
                replaced = self._ram(child) if child._write_ports else self._rom(child)
                fragment.subfragments[place] = (replaced, *rest)
            else:
                self.replace_in(child)

    def _module(self, key: object, name: str, text: Callable[[str], str]) -> str:
        if key not in self._names:
            self._names[key] = self._claim(name)
            self.texts.append(text(self._names[key]))
        return self._names[key]

    def _ram(self, memory: MemoryInstance) -> Fragment:
        words, width = memory._data.depth, Shape.cast(memory._data.shape).width
        ports = len(memory._write_ports), len(memory._read_ports)
        if ports != (1, 1) or words < LEAST_WORDS or words * width < LEAST_BITS:
            return memory
        (write,), (read,) = memory._write_ports, memory._read_ports
        if read._domain != write._domain or read._transparent_for:
            return memory
        shape = RamShape(words, width, len(write._en), not memory._attrs.get("no_rw_check"))
        return Instance(
            self._module(shape, shape.name, shape.verilog),
            i_clk=ClockSignal(write._domain),
            **{"i_wr_en": write._en, "i_wr_addr": write._addr, "i_wr_data": write._data},
            **{"i_rd_en": read._en, "i_rd_addr": read._addr, "o_rd_data": read._data},
        )

    def _rom(self, memory: MemoryInstance) -> Fragment:
        width, readers = Shape.cast(memory._data.shape).width, Fragment()
        words = tuple(word % (1 << width) for word in memory._data._init._raw)
        for port in memory._read_ports:
            clocked = port._domain != "comb"
            wires = {"i_addr": port._addr if len(port._addr) else 0, "o_data": port._data}
            wires |= {"i_clk": ClockSignal(port._domain), "i_en": port._en} if clocked else {}
            text = partial(_rom_verilog, words, width, clocked)
            instance = Instance(
                self._module((words, width, clocked), f"rom_{len(words)}x{width}", text), **wires
            )
            if len(memory._read_ports) == 1:
                return instance
            readers.add_subfragment(instance)
        return readers


def _bits(width: int) -> str:
    return f"[{max(width, 1) - 1}:0]"


def _rom_verilog(words: tuple[int, ...], width: int, clocked: bool, module: str) -> str:
    address = max(ceil_log2(len(words)), 1)
    lines = [
        f"module {module}({'clk, en, ' * clocked}addr, data);",
        *["  input clk, en;"] * clocked,
        f"  input {_bits(address)} addr;",
        f"  output {'reg ' * clocked}{_bits(width)} data;",
        f"  function {_bits(width)} word(input {_bits(address)} index);",
        "    case (index)",
        *(f"      {address}'d{index}: word = {width}'h{word:x};" for index, word in enumerate(words) if word),
        f"      default: word = {width}'h0;",
        "    endcase",
        "  endfunction",
        "  always @(posedge clk) if (en) data <= word(addr);" if clocked else "  assign data = word(addr);",
        "endmodule",
    ]
    return "\n".join(lines) + "\n"
