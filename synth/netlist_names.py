"""From the cells of a routed design back to the signals of its Verilog."""

import re
from collections import defaultdict

from tilewright.formats.documents import Json
from tilewright.hls.targets import FABRICS, TARGETS
from tilewright.synth.blocks import MARK, bits_of
from tilewright.synth.harness import INSTANCE

HARNESS = "(port register)"


class NetlistNames:
    """`module` is the flattened harness, from Yosys's JSON. Names are dotted paths from the design's top."""

    def __init__(self, module: Json, target: str) -> None:
        self._fabric, self._memory_cells = FABRICS[target], TARGETS[target].memory_cells
        made_up = re.compile(rf"\._\d+_$|{self._fabric.made_up}")
        self._cells = module["cells"]
        self._registers: dict[int, str] = {}
        self._wires: dict[int, list[str]] = defaultdict(list)
        self._latched = {
            cell["connections"]["D"][0]: cell["connections"]["Q"][0]
            for cell in self._cells.values()
            if cell["type"].startswith(self._fabric.flop_types)
        }
        for name, net in module["netnames"].items():
            declared = net["attributes"].get("hdlname", "").replace(" ", ".") == name
            if declared and name.startswith(f"{INSTANCE}.") and not made_up.search(name):
                for bit in net["bits"]:
                    self._wires[bit].append(name.partition(".")[2])
                    if MARK in net["attributes"]:
                        self._registers.setdefault(bit, self._wires[bit][-1])

    def wires(self, cell: str) -> list[str]:
        """The signals that `cell` drives, the most deeply nested first."""
        names = {name for bit in self._outputs(cell) for name in self._wires.get(bit, ())}
        return sorted(names, key=lambda name: (-name.count("."), name))

    def register(self, cell: str) -> str:
        """The register or memory that `cell` is part of."""
        own = self._unpacked(cell)
        if own in self._cells and re.search(self._memory_cells, self._cells[own]["type"]):
            return re.sub(r"(\.\d+)+$", "", own.removeprefix(f"{INSTANCE}."))
        bits = [
            self._latched.get(bit, bit) if cell.endswith(self._fabric.merged_names) else bit
            for bit in self._outputs(cell)
        ]
        for bit in bits:
            if bit in self._registers:
                return self._registers[bit]
        if not own.startswith(f"{INSTANCE}.") or re.match(r"driven|taken\d", own):
            return HARNESS
        return next(iter(self.wires(cell)), re.sub(self._fabric.made_up, "", own.partition(".")[2]))

    def _unpacked(self, cell: str) -> str:
        return cell if cell in self._cells else re.sub(self._fabric.packed, "", cell)

    def _outputs(self, cell: str) -> list[int]:
        found = self._cells.get(self._unpacked(cell))
        return list(bits_of(found, "output")) if found else []
