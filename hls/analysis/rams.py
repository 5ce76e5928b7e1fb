"""The cells that Yosys builds a RAM or a ROM of."""

from collections.abc import Iterator, Sequence

from tilewright.hdl.sizes import ceil_div
from tilewright.hdl.verilog.netlist import Memory
from tilewright.hls.targets import Area, Target

BYTE = 9
"""The bits of a block RAM's word that one write enable serves."""
MULTIPLEXER_PRICE = 0.5
"""What Yosys weighs each bit of each further slice of a RAM's depth at."""


def memory_area(memory: Memory, target: Target) -> Area:
    """Each read port has a copy."""
    style, total = memory.attributes.get("ram_style"), Area()
    lanes = [len(lane.data) for port in memory.writes[:1] for lane in port.lanes]
    for read in memory.reads:
        if lanes:
            total += ram_cells(memory.depth, lanes, target, style, clocked=bool(read.clock))
        else:
            total += _rom(memory, target, clocked=bool(read.clock))
    return total


def ram_cells(
    depth: int, lanes: Sequence[int], target: Target, style: object, *, clocked: bool = True
) -> Area:
    """`lanes` are the widths of the parts of a word that have a write enable each."""
    width = sum(lanes)
    choices = [
        (price, area)
        for price, area in _choices(depth, lanes, target, clocked=clocked)
        if not style or bool(area.brams) == (style == "block")
    ]
    if not style or not choices:
        choices.append(
            (depth * width, Area(width * _multiplexer(depth, target) + depth, (depth + clocked) * width))
        )
    return min(choices, key=lambda choice: choice[0])[1] if target.rams else Area()


def _choices(
    depth: int, lanes: Sequence[int], target: Target, *, clocked: bool
) -> Iterator[tuple[float, Area]]:
    width = sum(lanes)
    for cell in (cell for cell in target.rams if clocked or not cell.area.brams):
        for words, bits in cell.shapes:
            slices, unit = ceil_div(depth, words), min(bits, BYTE) if cell.area.brams else bits
            count = ceil_div(slices * sum(ceil_div(lane, unit) * unit for lane in lanes), bits)
            # A distributed RAM that is partly used is priced by its used bits.
            price = cell.price * (count if cell.area.brams else slices * width / bits)
            price += MULTIPLEXER_PRICE * ((slices - 1) * width + slices * (slices > 1))
            luts = width * _multiplexer(slices, target) + slices * len(lanes) * (slices > 1)
            yield price, cell.area * count + Area(luts, width * (clocked and not cell.area.brams))


def _multiplexer(ways: int, target: Target) -> int:
    return ceil_div(ways - 1, 3) if target.lut_inputs > 4 else ways - 1


def _rom(memory: Memory, target: Target, *, clocked: bool) -> Area:
    columns = {tuple(word >> n & 1 for word in memory.contents) for n in range(memory.width)}
    width, words = sum(len(set(column)) > 1 for column in columns), 1 << target.lut_inputs
    logic = Area(width * ceil_div(memory.depth, words), width * clocked)
    blocks = (
        each for each in _choices(memory.depth, [max(width, 1)], target, clocked=clocked) if each[1].brams
    )
    return min([(width * memory.depth / words, logic), *blocks], key=lambda choice: choice[0])[1]
