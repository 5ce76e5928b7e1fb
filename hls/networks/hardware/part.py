"""What the engine's nodes have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from amaranth.hdl import Module, Signal, Value, ValueLike
from amaranth.lib import data, stream, wiring
from amaranth.utils import exact_log2

from tilewright.formats.documents import Json
from tilewright.hdl.streams import new_stream
from tilewright.hls.graph import Node, Ports, Site, Stream
from tilewright.hls.kernel import Pipeline
from tilewright.hls.networks.engine import WORD, Engine, Rates
from tilewright.hls.networks.hardware.kernels import Kernels
from tilewright.hls.values.types import Type, Unsigned

Port: TypeAlias = stream.Interface
RESULT_QUEUE = 32
"""Beats that wait for the vector unit."""


@dataclass(frozen=True)
class Blueprint:
    """All that the hardware depends on."""

    engine: Engine
    rates: Rates
    kernels: Kernels

    @property
    def activation_word(self) -> int:
        """The bytes of activations that load in a clock."""
        return min(max(self.rates.bus_bytes, WORD), self.engine.lanes)

    @property
    def weight_word(self) -> int:
        """The same of weights."""
        return min(max(self.rates.bus_bytes, WORD), self.engine.weight_word)

    @property
    def credits(self) -> int:
        """The passes that may be on their way to the vector unit."""
        return RESULT_QUEUE * self.rates.finishers // self.engine.lanes

    @property
    def result(self) -> data.StructLayout:
        """Bytes to write on chip, of which number `last` is the last."""
        count = self.rates.finishers
        return data.StructLayout(
            {"data": 8 * count, "address": self.engine.address_bits, "last": exact_log2(count), "ends": 1}
        )

    @property
    def request(self) -> data.StructLayout:
        """For a read of the activations' RAM."""
        return data.StructLayout({"valid": 1, "address": self.engine.address_bits})


@dataclass(frozen=True)
class _Wires:
    """The order of a stream whose tokens follow the records, and not a loop nest of the graph."""

    fields: data.StructLayout

    def layout(self, type: Type) -> data.StructLayout:
        return self.fields


class EnginePart(Node):
    """A node of the engine. One record runs at a time, and every node sees it, as `record`.

    Unless a node says otherwise, its inputs are always ready: the sequencer starts nothing that could not end.
    """

    role = ""

    def __init__(
        self, name: str, blueprint: Blueprint, inputs: Sequence[Stream], *outputs: dict[str, Any]
    ) -> None:
        super().__init__(name, inputs)
        self.blueprint, self.engine, self.kernels = blueprint, blueprint.engine, blueprint.kernels
        for fields in outputs:
            self.output(Unsigned(1), _Wires(data.StructLayout(fields)))

    def build(self, m: Module, site: Site) -> Ports:
        inputs = [new_stream(each.layout, f"i{n}") for n, each in enumerate(self.inputs)]
        outputs = [new_stream(each.layout, f"o{n}") for n, each in enumerate(self.outputs)]
        m.d.comb += [port.ready.eq(1) for port in inputs]
        self.record = site.feedback("record", data.StructLayout(self.engine.record))
        self.wire(m, site, inputs, outputs)
        return inputs, outputs

    def wire(self, m: Module, site: Site, inputs: list[Port], outputs: list[Port]) -> None:
        """Adds the hardware between its ports."""
        raise NotImplementedError

    def run(self, m: Module, pipeline: Pipeline, **inputs: ValueLike) -> wiring.PureInterface:
        """Adds a kernel that never stalls, and gives its outputs. Its static inputs are the record's fields."""
        m.submodules[pipeline.traced.name] = datapath = pipeline.datapath()
        m.d.comb += [getattr(datapath.i, name).eq(value) for name, value in inputs.items()]
        m.d.comb += [
            getattr(datapath.statics, name).eq(self.record[name]) for name in pipeline.traced.statics
        ]
        return datapath.o

    def entries(self, kernels: Sequence[Pipeline], **bits: int) -> dict[str, list[Json]]:
        """For `report`: its kernels, and the bits of each of its RAMs."""
        rams: list[Json] = [{"name": name, "bits": size} for name, size in bits.items()]
        return {"kernels": [each.report() for each in kernels], "buffers": rams}


def delayed(m: Module, value: ValueLike, cycles: int, name: str, *, reset: bool = False) -> Any:
    for stage in range(cycles):
        register = Signal(value.shape(), name=f"{name}{stage + 1}", reset_less=not reset)
        m.d.sync += register.eq(value)
        value = register
    return value


def give(m: Module, port: Port, valid: ValueLike, **fields: ValueLike) -> None:
    """Drives an output that is always ready."""
    m.d.comb += [port.valid.eq(valid), *(Value.cast(port.payload[n]).eq(v) for n, v in fields.items())]
