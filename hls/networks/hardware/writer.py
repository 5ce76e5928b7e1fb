"""Closes the engine's loop: results go back to the activations' RAM, and the last one ends the record."""

from amaranth.hdl import Cat, Module

from tilewright.hls.graph import Site, Stream
from tilewright.hls.networks.hardware.part import Blueprint, EnginePart, Port


class WriteBack(EnginePart):
    """In any record, only one of its inputs has results."""

    def __init__(self, blueprint: Blueprint, *results: Stream) -> None:
        super().__init__("write_back", blueprint, results)

    def wire(self, m: Module, site: Site, inputs: list[Port], outputs: list[Port]) -> None:
        writes, result = site.feedback("writes", 1), site.feedback("result", self.blueprint.result)
        m.d.comb += [writes.eq(Cat(port.valid for port in inputs).any()), result.eq(inputs[0].payload)]
        for port in inputs[1:]:
            with m.If(port.valid):
                m.d.comb += result.eq(port.payload)
        m.d.sync += site.feedback("ended", 1).eq(writes & result.ends)
