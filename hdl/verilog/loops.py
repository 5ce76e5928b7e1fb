"""Refuses a combinational loop."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import chain

from tilewright.errors import CompileError
from tilewright.hdl.verilog.netlist import BITWISE, Net, Netlist, NetOperation


def check_loops(netlist: Netlist) -> None:
    """Whole words are quick to check. Only if they form a loop does it matter which bit reads which."""
    wires = {net: bits for module in netlist.modules for net, bits in module.wires.items()}
    addresses = {
        port.data: port.address
        for module in netlist.modules
        for memory in module.memories
        for port in memory.reads
        if not port.clock
    }
    operations = [operation for module in netlist.modules for operation in module.operations]
    source = netlist.sources.__getitem__
    words: dict[object, Iterable[object]] = {op: set(map(source, chain(*op.args))) for op in operations}
    if not _loop(words | {net: set(map(source, bits)) for net, bits in (wires | addresses).items()}):
        return
    reads: dict[object, Iterable[object]] = {}
    for net, bits in wires.items():
        reads |= zip(net.bits, zip(bits), strict=True)
    for net, bits in addresses.items():
        reads |= dict.fromkeys(net.bits, bits)
    for operation in operations:
        reads |= _bitwise(operation)
    if loop := _loop(reads):
        nets = (source(bit) for bit in loop if isinstance(bit, int))
        names = dict.fromkeys(net.name for net in nets if isinstance(net, Net))
        raise CompileError(f"There is a combinational loop through {', '.join(names)}. Put a register in it.")


def _bitwise(operation: NetOperation) -> dict[object, Iterable[object]]:
    bits, args = operation.bits, operation.args
    if operation.kind == "?":
        args = args[0] * len(bits), *args[1:]
    elif operation.kind not in BITWISE:
        return {operation: tuple(chain(*args)), **dict.fromkeys(bits, (operation,))}
    return dict(zip(bits, zip(*args, strict=True), strict=True))


def _loop(reads: Mapping[object, Iterable[object]]) -> list[object]:
    try:
        TopologicalSorter(reads).prepare()
    except CycleError as error:
        return error.args[1]
    return []
