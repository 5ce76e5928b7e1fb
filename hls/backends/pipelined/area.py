"""The area of a procedure, and of the parts that a search puts one together from. No outside tool is run."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from amaranth.hdl import Const, Module, Shape
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.ram import is_block
from tilewright.hls.analysis.area import Outline, area_of, areas_by_name
from tilewright.hls.analysis.rams import ram_cells
from tilewright.hls.backends.pipelined.node import ProcedureNode
from tilewright.hls.backends.pipelined.operators import needs_operator, operator_of
from tilewright.hls.backends.pipelined.sharing import shared_uses
from tilewright.hls.backends.pipelined.sites import Fetch
from tilewright.hls.builder.core import PROCESSES
from tilewright.hls.builder.design import GraphDesign
from tilewright.hls.graph.graph import Graph
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.graph import Node, Operation, Range
from tilewright.hls.kernel import Pipeline
from tilewright.hls.targets import TARGETS, Area, Target
from tilewright.hls.values.platform import Platform

_PARTS = {
    "master": ((270, 2.1, 150, 2.0), (300, 2.9, 240, 7.0)),
    "shift": ((0, 0.83, 0, 0), (0, 1.1, 0, 0)),
    "control": ((200, 0.2, 100, 1.0), (230, 1.2, 130, 2.0)),
    "load": ((60, 0, 55, 1.0), (80, 0, 65, 1.0)),
    "store": ((90, 0.6, 60, 0), (110, 1.4, 100, 1.0)),
}
"""The LUTs of a part of the socket, and those for each of its bits; and so for flip-flops. LUTs of six inputs come
first, and then those of four. A shift is a row of the master's multiplexers, which line words up with the bus."""
_IN_CACHE = re.compile(rf"{PROCESSES}\.\w+\.\w+_cache\.")
"""A cache's LUTs count one and a half times. Its hits hold up whole pipelines within a clock, and Yosys repeats logic
to make that path short."""


@dataclass(frozen=True)
class AreaEstimate:
    total: Area
    """Of the whole design, in the AXI socket."""
    by_pipeline: list[Area]
    """The operators, logic and registers of each. A shared operator is split evenly among its users."""


@functools.lru_cache(maxsize=256)
def operator_area(pipeline: Pipeline) -> Area:
    return area_of(pipeline.datapath(), TARGETS[pipeline.platform.target])


def node_area(node: Node, platform: Platform) -> Area:
    """Of one node alone, with all its bits read. A variable or a load has none."""
    if not node.args or node.op.is_wiring or isinstance(node.op, Fetch):
        return Area()
    if needs_operator(node.op):
        operands = tuple(arg if arg.is_const else arg.type for arg in node.args)
        return operator_area(operator_of(node.op, operands, node.type.width, platform))
    ranges = tuple(arg.range if arg.is_const else (arg.type.low, arg.type.high) for arg in node.args)
    return _logic_area(node.op, ranges, (node.type.low, node.type.high), TARGETS[platform.target])


@functools.lru_cache(maxsize=4096)
def _logic_area(op: Operation, args: tuple[Range, ...], result: Range, target: Target) -> Area:
    operands = [ex.const(low) if low == high else ex.variable("", (low, high)) for low, high in args]
    return area_of(_Alone(Node(op, operands, *result)), target)


class _Alone(wiring.Component):
    def __init__(self, node: Node) -> None:
        self._node = node
        ports = {f"a{n}": In(Shape(arg.width, arg.signed)) for n, arg in enumerate(node.args)}
        super().__init__(ports | {"y": Out(node.width)})

    def elaborate(self, platform: object) -> Module:
        m, node = Module(), self._node
        args = [Const(arg.low) if arg.is_const else getattr(self, f"a{n}") for n, arg in enumerate(node.args)]
        m.d.comb += self.y.eq(node.op.logic(node, args, node.width))
        return m


def ram_area(depth: int, width: int, target: Target | str) -> Area:
    """Of one copy of one bank, whose words are written whole."""
    target = TARGETS[target] if isinstance(target, str) else target
    return ram_cells(max(depth, 2), [width], target, "block" if is_block(depth) else None)


def socket_area(platform: Platform, bus: int, readers: int, writers: int, element_bytes: int = 4) -> Area:
    """Of the AXI socket, and of a direct load or store for each tensor. The smallest elements set the master's size."""
    load, store = (_fitted(platform, part, bus) for part in ("load", "store"))
    axi = _axi_area(platform, bus, (element_bytes,) * 2, (readers + writers) * platform.address_bits)
    return axi + load * readers + store * writers


def _axi_area(platform: Platform, bus: int, granules: Iterable[int], register_bits: int) -> Area:
    """Of the master and the control registers. Each port's requests are multiples of its granule, in bytes."""
    shifts = sum(max(bus // 8 // granule, 1).bit_length() - 1 for granule in granules)
    counts = {"master": bus, "shift": bus * shifts, "control": register_bits}
    return sum((_fitted(platform, part, bits) for part, bits in counts.items()), Area())


def _fitted(platform: Platform, part: str, bits: int) -> Area:
    luts, luts_each, ffs, ffs_each = _PARTS[part][TARGETS[platform.target].lut_inputs < 6]
    return Area(round(luts + luts_each * bits), round(ffs + ffs_each * bits))


def part_areas(design: GraphDesign) -> dict[str, Area]:
    """Of a memory design: its core's own hardware is counted, with each operator's area found only once."""
    graph, platform = design.graph, design.platform
    assert graph.memory_ports
    register_bits = sum(register.type.width for register in graph.registers)
    socket = _axi_area(platform, graph.bus, (port.granule for port in graph.memory_ports), register_bits)
    areas = areas_by_name(design.core(), TARGETS[platform.target], Outline(operator_area))
    repeated = {name: area + Area(area.luts // 2) for name, area in areas.items() if _IN_CACHE.match(name)}
    return areas | repeated | {"socket": socket}


def estimate(graph: Graph) -> AreaEstimate:
    """Of what `ports.graph_of` gives."""
    node = next(each for each in graph.nodes if isinstance(each, ProcedureNode))
    areas = part_areas(GraphDesign(name=node.name, graph=graph, can_fault=node.compiled.can_fault))
    by_pipeline, shared = [Area() for _ in node.compiled.plans], shared_uses(node.compiled.plans)
    own = re.compile(rf"{PROCESSES}\.{re.escape(node.name)}\.(p|shared)(\d+)(_.*)?")
    for name, area in areas.items():
        if found := own.fullmatch(name):
            number = int(found[2])
            users = [number] if found[1] == "p" else [plan.step.number for plan, _ in shared[number]]
            for user in users:
                by_pipeline[user] += area // len(users)
    return AreaEstimate(sum(areas.values(), Area()), by_pipeline)
