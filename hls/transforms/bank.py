"""Gives each RAM the banks that its readers and writers need, so that it is copied only as a last resort.

In order of weight, the banks should let one iteration's stores happen together, let the buffer be loaded, filled and
stored at the bus's width, and take little area.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tilewright.hdl.ram import is_block
from tilewright.hls.analysis.banking import Banking, BankSet
from tilewright.hls.analysis.uses import definitions_in, feeding, sources_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Buffer, Element, Fill, For, If, Load, Place, Program, Store
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.types import Type

MOST_BANKS, LEAST_WORDS = 64, 8
FILL_LANES, FILL_CYCLES = 8, 512
"""A RAM gets up to so many banks, to be filled in so many cycles."""
BLOCK_BITS, BLOCK_WIDTH, BLOCK_LUTS = 18 << 10, 36, 200
"""A block RAM, and the LUTs that are worth as much. These only rank the choices."""


def bank(program: Program, bus: int) -> Program:
    definitions, hurried = definitions_in(program.body), on_recurrences(program)
    groups: dict[Buffer, list[list[Element]]] = defaultdict(list)
    for loop in form.loops_in(program.body):
        inner = set(form.walk(form.loops_in(loop.body)))
        own: dict[tuple[Buffer, type], list[Element]] = defaultdict(list)
        for each in (s for s in form.walk(loop.body) if isinstance(s, Element) and s not in inner):
            own[each.buffer, type(each)].append(each)
        for (buffer, _), accesses in own.items():
            groups[buffer].append(accesses)
    filled = {each.buffer for each in program.body if isinstance(each, Fill)}
    banked = {}
    for buffer in (each for each in program.buffers if each.place is Place.RAM and each.contents is None):
        lanes = min(buffer.size // FILL_CYCLES, FILL_LANES // buffer.lanes) if buffer in filled else 1
        # Where a search has placed a buffer that lanes use, it has chosen the word for the load too.
        is_planned = buffer.given_place and (buffer.packing or any(len(each) > 1 for each in groups[buffer]))
        if (
            (buffer.is_input or buffer in program.outputs.values())
            and buffer not in hurried
            and not is_planned
        ):
            words = bus_lanes(buffer.loaded_as or buffer.element_type, bus) // buffer.lanes
            lanes = max(lanes, min(words, buffer.size // LEAST_WORDS))
        stores = [group for group in groups[buffer] if isinstance(group[0], Store)]
        loads = [group for group in groups[buffer] if isinstance(group[0], Load) and buffer not in hurried]
        banks = _best(buffer, 1 << max(lanes, 1).bit_length() - 1, stores, loads, definitions)
        if math.prod(banks) > 1:
            banked[buffer] = replace(buffer, banks=banks)
    return form.renamed(program, banked) if banked else program


def bus_lanes(type: Type, bus: int) -> int:
    """The elements of an input or an output in a bus word."""
    return max(bus // (8 * type.dtype.itemsize), 1)


def on_recurrences(program: Program) -> set[Buffer]:
    """The buffers with a load that the next iteration waits for. A choice among banks would lengthen that wait."""
    found = set()
    for loop in form.loops_in(program.body):
        sources, inner = sources_in([loop]), list(form.walk(loop.body))
        deciding = feeding(sources, [*loop.following.values(), *(s.test for s in inner if isinstance(s, If))])
        stores = [s for s in inner if isinstance(s, Store) and not s.buffer.element_type.is_float]
        stored = feeding(sources, [node for store in stores for node in form.effects_of(store)]) | deciding
        changed = {store.buffer for store in stores}
        loads = [s for s in inner if isinstance(s, Load)]
        tested = [load for load in loads if load.target in deciding]
        # Where data decides what comes next, every load that has a say in it is waited for.
        if not isinstance(loop, For) or loop.first.keys() & feeding(
            sources, (n for load in tested for n in load.subscripts)
        ):
            found |= {load.buffer for load in tested}
        found |= {load.buffer for load in loads if load.buffer in changed and load.target in stored}
    return {buffer for buffer in found if not buffer.packing}


def _best(
    buffer: Buffer,
    lanes: int,
    stores: list[list[Element]],
    loads: list[list[Element]],
    definitions: dict[Node, Node],
) -> tuple[int, ...]:
    def distinct(group: list[Element]) -> list[tuple[Node, ...]]:
        sums = {
            tuple(frozenset(ex.affine(s, definitions.get).items()) for s in a.subscripts): a for a in group
        }
        return [access.subscripts for access in sums.values()]

    writes, reads = ([distinct(group) for group in groups] for groups in (stores, loads))
    width = buffer.type.width

    def cost(banks: tuple[int, ...]) -> tuple[float, ...]:
        banking = Banking(buffer.sizes, banks)
        written, read = (
            [[banking.reach(s, definitions.get) for s in g] for g in each] for each in (writes, reads)
        )
        blocks = -(-width * -(-banking.depth * BLOCK_WIDTH // BLOCK_BITS) // BLOCK_WIDTH)
        # Under a budget, LUTs are the scarcer, so no banks are added to get a RAM into them.
        ram = (
            BLOCK_LUTS * blocks
            if is_block(banking.depth) or buffer.packing
            else width * -(-banking.depth // 32)
        )
        choices = sum(len(reach.banks) - 1 for group in (*written, *read) for reach in group)
        area = max(map(_turns, read), default=1) * banking.count * ram + choices * width / 3
        return sum(map(_turns, written)), -banking.lanes(lanes), area, not banking.is_flat

    # Banks along an axis part only the accesses that differ along it.
    along = [
        any(len({s[axis] for s in group}) > 1 for group in (*writes, *reads))
        for axis in range(len(buffer.sizes))
    ]
    if not any(along):
        return (*[1] * (len(along) - 1), lanes)
    powers = [1 << n for n in range(MOST_BANKS.bit_length())]
    options = [
        [n for n in powers if n < 2 * size and (n == 1 or varies)]
        for size, varies in zip(buffer.sizes, along, strict=True)
    ]
    shapes = itertools.product(*options[:-1], powers)
    return min((banks for banks in shapes if math.prod(banks) <= min(MOST_BANKS, buffer.size)), key=cost)


def _turns(reaches: Sequence[BankSet]) -> int:
    """Into how many sets the accesses fall, if no two of a set may want one bank."""
    sets: list[list[BankSet]] = []
    for reach in reaches:
        if (free := next((each for each in sets if all(map(reach.avoids, each))), None)) is None:
            sets.append(free := [])
        free.append(reach)
    return len(sets)
