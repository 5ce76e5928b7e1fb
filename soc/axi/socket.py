"""A design between AXI ports. It gets those that it needs, and no others."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from pydantic import BaseModel

from tilewright.errors import InputError
from tilewright.hls.interface.design import Design, Job
from tilewright.soc.axi.control import JobControl, StreamControl
from tilewright.soc.axi.master import Master
from tilewright.soc.axi.signals import IN_FLIGHT, PAGE_BYTES, AxiOptions, lite_signature, master_signature
from tilewright.soc.axi.vivado import bus_parameters, with_attributes
from tilewright.soc.layouts import Inference
from tilewright.soc.register_map import RegisterMap
from tilewright.soc.rendering import render
from tilewright.soc.socket import Socket
from tilewright.soc.streams import stream_ports

if TYPE_CHECKING:
    from tilewright.soc.accelerator import Accelerator


class AxiSocket(Socket):
    """Stream ports, and AXI4-Lite if there are registers. The design runs from reset."""

    name, Options, folder = "axi", AxiOptions, Path(__file__).parent
    usage = "It runs from reset, and takes up any new settings between frames."
    bench = "tilewright_streams:StreamBench"
    bench_lacks: ClassVar[tuple[str, ...]] = ("Illegal", "bus_error")
    driver = "driver"
    """What the templates of the drivers are called."""

    @classmethod
    def platform(cls, options: Any) -> Mapping[str, Any]:
        return {"settings": "commit" if options.commit else "between"}

    @classmethod
    def fit(cls, design: Design, name: str | None, options: BaseModel) -> Socket:
        assert isinstance(options, AxiOptions)
        kind = AxiJobSocket if design.uses_memory else AxiSocket
        return kind(design, name or design.name, options)

    def __init__(self, design: Design, top: str, options: AxiOptions) -> None:
        self.design, self.top, self.options = design, top, options
        self.registers, self.streams = RegisterMap.of(design), stream_ports(design, options.video_packing)
        self.parameters = {}
        self._members = {"aclk": In(1), "aresetn": In(1)}
        self._buses: dict[str, str] = {}
        self._add_buses()
        for axis in self.streams:
            self._members[axis.prefix] = (In if axis.is_input else Out)(axis.signature)
            self._buses[axis.prefix] = ""
        self.signature = wiring.Signature(self._members)
        if design.commits:
            self.usage = (
                "It runs from reset. Write the settings and then 1 to `commit`, and all take effect together."
            )
        if design.registers and not design.uses_memory:
            self.parameters = {**self.parameters, "commit": options.commit}
        elif options.commit:
            raise InputError(self.why_unused("commit"))
        if any(port.video for port in design.streams):
            self.parameters = {**self.parameters, "video_packing": options.video_packing}
        elif options.video_packing != "bytes":
            raise InputError(self.why_unused("video_packing"))

    def wire(self, m: Module, top: wiring.Component, core: wiring.Component) -> None:
        self._wire_buses(m, top, core)
        for axis in self.streams:
            axis.wire(m, top, core)

    def annotate(self, verilog: str) -> str:
        return with_attributes(verilog, self.top, self._buses)

    def deliverables(self, accelerator: Accelerator, job: Job) -> dict[str, str]:
        if not self.registers.slots:
            return {}
        python = render(f"{self.driver}.py", accelerator)
        return self.c_driver(accelerator) | {f"{self.top}_driver.py": python}

    def c_driver(self, accelerator: Accelerator) -> dict[str, str]:
        templates = {"_job.h": "job.h", ".h": f"{self.driver}.h", ".c": f"{self.driver}.c"}
        templates |= {"_model.c": "model.c"} if Inference.of(self.design) else {}
        return {self.top + ending: render(template, accelerator) for ending, template in templates.items()}

    def why_unused(self, key: str) -> str:
        if key == "commit":
            why = (
                "takes its settings at the start of each job"
                if self.design.uses_memory
                else "has no registers"
            )
            return f"{self.design.name} {why}. Leave commit out."
        if key == "video_packing":
            return f"{self.design.name} has no video stream port. Leave video_packing out."
        if key in ("address_bits", *AxiOptions.model_fields):
            return f"{self.design.name} has no memory port, so {key} means nothing. Leave it out, or add -p dma=true."
        return super().why_unused(key)

    def _add_buses(self) -> None:
        if self.registers.slots:
            self._members["s_axil"] = In(lite_signature())
            self._buses["s_axil"] = bus_parameters("AXI4LITE", 1, 1)

    def _wire_buses(self, m: Module, top: wiring.Component, core: wiring.Component) -> None:
        if self.registers.slots:
            m.submodules.control = control = StreamControl(self.registers)
            control.attach(m, top.s_axil, core)
            m.d.comb += core.changed.eq(control.changed)
            m.d.comb += [control.applying.eq(core.applying)] if self.design.commits else []


class AxiJobSocket(AxiSocket):
    """The same, with the AXI4 master and the interrupt. The design runs a job for each start."""

    usage = "Write the settings, write 1 to `control`, wait for its bit 1 or `irq`, and check `status` for 0."
    harness, bench, bench_lacks, driver = "job_harness.v", "tilewright_axi:JobBench", (), "job_driver"

    def _add_buses(self) -> None:
        super()._add_buses()
        address_bits, bits, options = self.design.platform.address_bits, self.design.bus_bits, self.options
        self._members |= {"m_axi": Out(master_signature(address_bits, bits, options.id_bits)), "irq": Out(1)}
        longest = min(options.max_burst, 8 * PAGE_BYTES // bits)
        self._buses["m_axi"] = bus_parameters("AXI4", IN_FLIGHT, longest)
        self.parameters = {
            "address_bits": address_bits,
            **options.model_dump(exclude={"video_packing", "commit"}),
        }

    def _wire_buses(self, m: Module, top: wiring.Component, core: wiring.Component) -> None:
        design = self.design
        assert design.read and design.write
        m.submodules.control = control = JobControl(self.registers, lut_ram=design.platform.lut_ram)
        control.attach(m, top.s_axil, core)
        master = Master(design.read, design.write, design.platform.address_bits, self.options)
        m.submodules.master = master
        wiring.connect(m, core.read, master.read)
        wiring.connect(m, core.write, master.write)
        wiring.connect(m, master.axi, wiring.flipped(top.m_axi))
        m.d.comb += [
            core.start.eq(control.start),
            control.done.eq(core.done),
            control.refused.eq(core.refused),
            *([control.fault_line.eq(core.fault_line)] if design.can_fault else []),
            control.quiet.eq(master.idle),
            control.read_error.eq(master.read_error),
            control.write_error.eq(master.write_error),
            master.suppress.eq(control.failed),
            top.irq.eq(control.irq),
        ]
        if design.follows_memory or design.ring:
            m.d.comb += [core.written.eq(master.written), core.failed.eq(control.failed)]
