"""Closes the engine's loop: results go back to the activations' RAM, and the last one ends the record."""

from amaranth.hdl import Module

from tilewright.hls.graph import Site, Stream
from tilewright.hls.networks.hardware.part import Blueprint, EnginePart, Port


class WriteBack(EnginePart):
    def __init__(self, blueprint: Blueprint, results: Stream) -> None:
        super().__init__("write_back", blueprint, [results])

    def wire(self, m: Module, site: Site, inputs: list[Port], outputs: list[Port]) -> None:
        (results,) = inputs
        m.d.comb += site.feedback("writes", 1).eq(results.valid)
        m.d.comb += site.feedback("result", self.blueprint.result).eq(results.payload)
        m.d.sync += site.feedback("ended", 1).eq(results.valid & results.payload.ends)
