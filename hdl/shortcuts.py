"""Quicker forms of the inner loops of Amaranth 0.5's conversion, which give the same circuit."""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from amaranth.back.rtlil import ModuleEmitter
from amaranth.hdl import Shape, _ast, _nir, _xfrm

_BITWISE = ("~", "&", "|", "^", "m")
_check_cycles, _operator_shape = _nir.Netlist.check_comb_cycles, _ast.Operator.shape
_lower_value, _checked_net = _xfrm.DomainLowerer.on_value, _nir.Net.from_cell


@contextmanager
def shortcuts() -> Iterator[None]:
    """Meanwhile Amaranth takes the shortcuts, and Python looks for no garbage, of which conversion leaves little."""
    changes: list[tuple[type, str, Callable[..., object]]] = [
        (_ast.Operator, "shape", _remembered_shape),
        (_ast.Signal, "__len__", _signal_width),
        (_ast.SignalDict, "__contains__", _has_signal),
        (_nir.Net, "from_cell", _cell_net),
        (_nir.Netlist, "add_value_cell", _add_value_cell),
        (_nir.Operator, "output_nets", _operator_nets),
        (_nir.Value, "__new__", _unchecked_value),
        (_nir.Netlist, "resolve_value", _resolved),
        (_nir.Netlist, "check_comb_cycles", _check_cycles_by_word),
        (_xfrm.DomainLowerer, "on_value", _lowered),
        (ModuleEmitter, "sigspec", _sigspec),
    ]
    with ExitStack() as undo:
        if gc.isenabled():
            gc.disable()
            undo.callback(gc.enable)
        for owner, name, quicker in changes:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, quicker)
        yield


def _remembered_shape(operator: _ast.Operator) -> Shape:
    known = vars(operator)
    if "_known_shape" not in known:
        known["_known_shape"] = _operator_shape(operator)
    return known["_known_shape"]


def _signal_width(signal: _ast.Signal) -> int:
    return signal._width


def _cell_net(cell: int, bit: int) -> _nir.Net:
    return _nir.Net(cell << 16 | bit) if bit < 1 << 16 else _checked_net(cell, bit)


def _cell_nets(cell: int, width: int) -> Iterator[_nir.Net]:
    return map(_nir.Net, range(cell << 16, _cell_net(cell, width - 1) + 1) if width else ())


def _add_value_cell(netlist: _nir.Netlist, width: int, cell: _nir.Cell) -> _nir.Value:
    return _nir.Value(_cell_nets(netlist.add_cell(cell), width))


def _operator_nets(operator: _nir.Operator, cell: int) -> set[_nir.Net]:
    return set(_cell_nets(cell, operator.width))


def _has_signal(signals: _ast.SignalDict, signal: _ast.Signal | None) -> bool:
    return (None if signal is None else _ast.SignalKey(signal)) in signals._storage


def _unchecked_value(cls: type[_nir.Value], nets: _nir.Net | Iterable[_nir.Net] = ()) -> _nir.Value:
    return tuple.__new__(cls, (nets,) if isinstance(nets, int) else nets)


def _resolved(netlist: _nir.Netlist, value: _nir.Value) -> _nir.Value:
    nets, connections = [], netlist.connections
    for net in value:
        while net < 0:
            net = connections[net]
        nets.append(net)
    return _nir.Value(nets)


def _lowered(lowerer: _xfrm.DomainLowerer, value: _ast.Value) -> _ast.Value:
    """Only an expression that holds a clock or a reset has to be copied."""
    return _lower_value(lowerer, value) if _may_hold_clock(value) else value


def _may_hold_clock(value: _ast.Value) -> bool:
    kind = type(value)
    if kind is _ast.Slice:
        return _may_hold_clock(value.value)
    if kind is _ast.Operator or kind is _ast.Concat:
        return any(map(_may_hold_clock, value.operands if kind is _ast.Operator else value.parts))
    return kind is not _ast.Signal and kind is not _ast.Const


def _check_cycles_by_word(netlist: _nir.Netlist) -> None:
    """All bits of a sum have the same sources, so one stands for them. A loop is left to Amaranth to describe."""
    cells, connections = netlist.cells, netlist.connections
    whole = {
        n for n, cell in enumerate(cells) if type(cell) is _nir.Operator and cell.operator not in _BITWISE
    }
    done, busy = {0, 1}, set()

    def loops(net: int) -> bool:
        if net in busy:
            return True
        busy.add(net)
        if net < 0:
            sources = [connections[net]]
        elif net >> 16 in whole and net & 0xFFFF:
            sources = [net & ~0xFFFF]
        else:
            sources = [source for source, _ in cells[net >> 16].comb_edges_to(net & 0xFFFF)]
        for source in sources:
            if source not in done and loops(source):
                return True
        done.add(net)
        return False

    # A loop passes through a signal, and so through a connection.
    if any(net not in done and loops(net) for net in connections):
        _check_cycles(netlist)


def _sigspec(emitter: ModuleEmitter, *parts: _nir.Net | Iterable[_nir.Net]) -> str:
    """Nets in RTLIL's notation: runs of constants and slices of wires, the most significant first."""
    runs: list[tuple[str, list[int]]] = []
    places, name, bits = emitter.nets, "", list[int]()
    for part in parts:
        for net in (part,) if isinstance(part, int) else part:
            wire, bit = places[net] if net > 1 else (None, int(net))
            label = wire.name if wire else "'"
            if label != name or (wire and bit != bits[-1] + 1):
                runs.append((name := label, bits := []))
            bits.append(bit)
    chunks = [
        f"{len(bits)}'{''.join(map(str, bits[::-1]))}"
        if name == "'"
        else f"{name} [{f'{bits[-1]}:' * (len(bits) > 1)}{bits[0]}]"
        for name, bits in reversed(runs)
    ]
    return chunks[0] if len(chunks) == 1 else f"{{ {' '.join(chunks)} }}"
