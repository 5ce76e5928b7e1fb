"""The AXI socket's Verilog, with a Python module that adds it to a LiteX SoC."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from tilewright.errors import InputError
from tilewright.hls.interface.design import Design, Job
from tilewright.soc.axi.signals import AxiOptions
from tilewright.soc.axi.socket import AxiJobSocket, AxiSocket
from tilewright.soc.rendering import render
from tilewright.soc.socket import Socket

if TYPE_CHECKING:
    from tilewright.soc.accelerator import Accelerator

TEMPLATES = Path(__file__).parent / "templates"
_LITEX_HEADERS = ("system", "irq")


class LitexOptions(AxiOptions):
    """The AXI socket's parameters, on the LiteX socket."""


class LitexSocket(AxiSocket):
    """A design that runs from reset. Its ports, and so its bench, are those of the AXI socket."""

    name, Options = "litex", LitexOptions

    @classmethod
    def fit(cls, design: Design, name: str | None, options: BaseModel) -> Socket:
        assert isinstance(options, LitexOptions)
        top = name or design.name
        if top in _LITEX_HEADERS:
            raise InputError(f"LiteX has its own {top}.h. Use another name, such as my_{top}.")
        return (LitexJobSocket if design.uses_memory else LitexSocket)(design, top, options)

    def deliverables(self, accelerator: Accelerator, job: Job) -> dict[str, str]:
        return super().deliverables(accelerator, job) | self.module(accelerator)

    def module(self, accelerator: Accelerator) -> dict[str, str]:
        return {f"{self.top}_litex.py": render("module.py", accelerator, None, TEMPLATES)}

    def c_driver(self, accelerator: Accelerator) -> dict[str, str]:
        header = render("litex.h", accelerator, None, TEMPLATES)
        return super().c_driver(accelerator) | {f"{self.top}_litex.h": header}


class LitexJobSocket(LitexSocket, AxiJobSocket):
    """The same for a design with a memory port."""
