"""The signals of AXI4 and AXI4-Lite, and the options of the AXI socket."""

from typing import Literal

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from pydantic import BaseModel, ConfigDict, Field

from tilewright.soc.register_map import ADDRESS_BITS
from tilewright.soc.streams import VideoPacking, channel

IN_FLIGHT = 8
"""The most bursts that the master has outstanding, each way."""
PAGE_BYTES = 4096
"""No burst crosses a multiple of this."""


class AxiOptions(BaseModel):
    """Build-time parameters of the AXI socket. The master's address width is the platform's."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    id_bits: int = Field(
        default=1, ge=1, le=32, description="Width of the AXI ID signals; the ID is always 0"
    )
    max_burst: Literal[1, 2, 4, 8, 16, 32, 64, 128, 256] = Field(
        default=256, description="Longest burst, in beats"
    )
    axcache: int = Field(default=3, ge=0, le=15, description="Value of ARCACHE and AWCACHE")
    axprot: int = Field(default=0, ge=0, le=7, description="Value of ARPROT and AWPROT; 2 is non-secure")
    commit: bool = Field(
        default=False,
        description="Written settings wait for a commit, and then all take effect at one sample",
    )
    video_packing: VideoPacking = Field(
        default="bytes",
        description="Words padded to bytes; dense, with no padding; or amd, dense with R, G, B sent as G, B, R",
    )


def master_signature(address_bits: int, data_bits: int, id_bits: int) -> wiring.Signature:
    """AXI4, as the master sees it."""
    address = dict(id=id_bits, addr=address_bits, len=8, size=3, burst=2, lock=1, cache=4, prot=3)
    return wiring.Signature(
        channel("aw", Out, **address)
        | channel("w", Out, data=data_bits, strb=data_bits // 8, last=1)
        | channel("b", In, id=id_bits, resp=2)
        | channel("ar", Out, **address)
        | channel("r", In, id=id_bits, data=data_bits, resp=2, last=1)
    )


def lite_signature() -> wiring.Signature:
    """AXI4-Lite, as the master sees it."""
    return wiring.Signature(
        channel("aw", Out, addr=ADDRESS_BITS)
        | channel("w", Out, data=32, strb=4)
        | channel("b", In, resp=2)
        | channel("ar", Out, addr=ADDRESS_BITS)
        | channel("r", In, data=32, resp=2)
    )
