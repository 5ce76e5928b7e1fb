"""The signals of AXI4, AXI4-Lite and AXI4-Stream, and the options of the AXI socket."""

from dataclasses import dataclass
from typing import Literal

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from pydantic import BaseModel, ConfigDict, Field

from tilewright.hls.stream_port import StreamPort
from tilewright.soc.register_map import ADDRESS_BITS

IN_FLIGHT = 8
"""The most bursts that the master has outstanding, each way."""


class AxiOptions(BaseModel):
    """Build-time parameters of the AXI4 master. Its address width is the platform's."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    id_bits: int = Field(
        default=1, ge=1, le=32, description="Width of the AXI ID signals; the ID is always 0"
    )
    max_burst: Literal[1, 2, 4, 8, 16, 32, 64, 128, 256] = Field(
        default=256, description="Longest burst, in beats"
    )
    axcache: int = Field(default=3, ge=0, le=15, description="Value of ARCACHE and AWCACHE")


def _channel(name: str, flow: wiring.Flow, **fields: int) -> dict[str, wiring.Member]:
    members = {f"{name}{field}": flow(width) for field, width in fields.items()}
    return members | {f"{name}valid": flow(1), f"{name}ready": flow.flip()(1)}


def master_signature(address_bits: int, data_bits: int, id_bits: int) -> wiring.Signature:
    """AXI4, as the master sees it."""
    address = dict(id=id_bits, addr=address_bits, len=8, size=3, burst=2, lock=1, cache=4, prot=3)
    return wiring.Signature(
        _channel("aw", Out, **address)
        | _channel("w", Out, data=data_bits, strb=data_bits // 8, last=1)
        | _channel("b", In, id=id_bits, resp=2)
        | _channel("ar", Out, **address)
        | _channel("r", In, id=id_bits, data=data_bits, resp=2, last=1)
    )


def lite_signature() -> wiring.Signature:
    """AXI4-Lite, as the master sees it."""
    return wiring.Signature(
        _channel("aw", Out, addr=ADDRESS_BITS)
        | _channel("w", Out, data=32, strb=4)
        | _channel("b", In, resp=2)
        | _channel("ar", Out, addr=ADDRESS_BITS)
        | _channel("r", In, data=32, resp=2)
    )


@dataclass(frozen=True)
class Axis:
    """A stream port on AXI4-Stream, where each word is padded to whole bytes."""

    port: StreamPort
    is_input: bool

    @property
    def prefix(self) -> str:
        return f"{'s' if self.is_input else 'm'}_axis_{self.port.name}"

    @property
    def word_bytes(self) -> int:
        return -(-self.port.type.width // 8)

    @property
    def item_bytes(self) -> int:
        return self.word_bytes * self.port.type.words

    @property
    def beat_bytes(self) -> int:
        return self.item_bytes * self.port.lanes

    @property
    def signature(self) -> wiring.Signature:
        """Its signals, as the source sees them."""
        fields = {"data": 8 * self.beat_bytes, "last": 1}
        fields |= {"keep": self.beat_bytes} if self.port.lanes > 1 else {}
        fields |= {"user": 1} if self.port.video else {}
        return wiring.Signature(_channel("t", Out, **fields))
