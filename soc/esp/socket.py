"""A design between ESP's accelerator ports, and the folder that ESP takes it in."""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from pydantic import BaseModel, ConfigDict, Field

from tilewright.errors import InputError
from tilewright.hls.binding import Binding
from tilewright.hls.interface.design import Design, Job
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.ieee import to_bits
from tilewright.hls.values.types import Words
from tilewright.soc.esp.dma import dma_signature
from tilewright.soc.esp.top import wire_job, word_names
from tilewright.soc.layouts import constants, layouts
from tilewright.soc.register_map import RegisterMap, Slot
from tilewright.soc.rendering import render
from tilewright.soc.socket import Socket

if TYPE_CHECKING:
    from tilewright.soc.accelerator import Accelerator

FIRST_PARAMETER, MOST_PARAMETERS = 0x40, 80
LONGEST_NAME = 31
"""Of ESP's device names, and of the device-tree name that its `probe` copies, `sld,` included."""
TAKEN_IDS = {
    **dict.fromkeys([0x00F, 0x017, *range(0x01F, 0x028)], "system devices"),
    **{0x042: "dummy", 0x051: "gemm", 0x052: "conv2d", 0x059: "fft"},
    **{0x100: "NVDLA", 0x144: "sinkhorn", 0x222: "svd"},
}
_MOST_SPELLED = 1 << 16
"""The test program links a longer array of bytes from a file."""
_VHDL_NAME = r"[a-z](_?[a-z0-9])*"


class EspOptions(BaseModel):
    """How ESP and its software know the accelerator."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    esp_name: str | None = Field(default=None, description="Name in the XML descriptor")
    esp_device: str | None = Field(
        default=None, description="Device-tree name after `sld,`, and so the folder's; NAME_rtl by default"
    )
    esp_device_id: int | None = Field(
        default=None, ge=1, le=0x3FF, description="Device ID, unique in the SoC"
    )
    esp_data_size: int = Field(default=64, ge=2, le=512, description="Page-table entries, nominally MiB")


class EspSocket(Socket):
    """It has DMA, and no streams. Addresses are byte offsets into the buffer that software gives it."""

    name, Options, folder = "esp", EspOptions, Path(__file__).parent
    in_turn, has_streams, has_defaults = True, False, False
    usage = "It runs one job for each pulse of `conf_done`. Addresses are byte offsets into the buffer."
    bench, bench_lacks = "tilewright_esp:EspBench", ("bus_error", "write_ahead", "meddle", "Aborted")

    @classmethod
    def fit(cls, design: Design, name: str | None, options: BaseModel) -> Socket:
        assert isinstance(options, EspOptions)
        if design.streams:
            raise InputError(
                f"The ESP socket has no stream ports, and {design.name} has {design.streams[0].name}. "
                "Build it with -p dma=true, or use --socket axi."
            )
        if design.readings:
            raise InputError(
                f"The ESP socket has no status registers, and {design.name} has {design.readings[0].name}. "
                "Give it as an output, or use --socket axi."
            )
        return cls(design, name, options)

    def __init__(self, design: Design, name: str | None, options: EspOptions) -> None:
        stem = design.name if name is None else name
        binding = design.bindings.get(self.name) or Binding({r.name: r for r in design.registers}, {})
        self.design, self.binding, self.derived = design, binding, binding.derived
        # The device is the accelerator's folder in ESP, and its device-tree name after `sld,`.
        self.device = (options.esp_device or f"{stem}_rtl").removeprefix("sld,")
        self.descriptor = options.esp_name or name or binding.name or stem
        self.device_id = options.esp_device_id or binding.device_id or _free_id(stem)
        self.words = [
            (word, r, n) for key, r in binding.registers.items() for n, word in enumerate(word_names(key, r))
        ]
        """Each of ESP's registers: its name, the design's register, and which word of that it is."""
        self._check(stem)
        self.top = f"{self.device}_basic_dma{design.bus_bits}"
        names = {"esp_name": self.descriptor, "esp_device": self.device, "esp_device_id": self.device_id}
        self.parameters = options.model_dump() | names
        self.offsets = offsets = {word: FIRST_PARAMETER + 4 * n for n, (word, _, _) in enumerate(self.words)}
        slots = (
            Slot(key, offsets[key], 32 * len(word_names(key, r)), "rw", r.doc, r)
            for key, r in binding.registers.items()
        )
        self.registers = RegisterMap(settings=tuple(slots))
        members = {"clk": In(1), "rst": In(1)} | {f"conf_info_{key}": In(32) for key in offsets}
        members |= {"conf_done": In(1), "acc_done": Out(1), "debug": Out(32)}
        self.signature = wiring.Signature(members | {"dma": Out(dma_signature(design.bus_bits))})

    def _check(self, stem: str) -> None:
        names = [("--name", stem), ("esp_device", self.device), ("esp_name", self.descriptor)]
        for role, name in names:
            if not re.fullmatch(_VHDL_NAME, name):
                raise InputError(
                    f"ESP needs a lower-case name with single underscores inside, not {name!r}. "
                    f"Set {role} to one such as my_core."
                )
        for (role, name), most in zip(names[1:], (LONGEST_NAME - len("sld,"), LONGEST_NAME), strict=True):
            if len(name) > most:
                raise InputError(
                    f"ESP has room for {most} characters of {name!r}, which has {len(name)}. Set "
                    f"{'--name or ' * name.startswith(stem)}{role} to a shorter one, such as {name[:12].rstrip('_')}."
                )
        if (owner := TAKEN_IDS.get(self.device_id)) or not 1 <= self.device_id <= 0x3FF:
            why = f"taken by ESP's {owner}" if owner else "not from 1 to 0x3ff"
            raise InputError(
                f"The device ID {self.device_id:#05x} is {why}. Set esp_device_id to one such as {_free_id(stem):#05x}."
            )
        if (count := len(self.words)) > MOST_PARAMETERS:
            raise InputError(f"ESP has room for {MOST_PARAMETERS} registers, and this design has {count}.")
        addresses = {tensor.address.name for tensor in self.design.tensors}
        for name, register, word in self.words:
            if not re.fullmatch(_VHDL_NAME, name.lower()):
                raise InputError(f"ESP allows no doubled or trailing underscore. Rename the register {name}.")
            if register.type.width > 32 and register.name in addresses:
                raise InputError(f"An ESP register has 32 bits, and {name} needs {register.type.width}.")
            if word and name in self.binding.registers:
                raise InputError(
                    f"ESP needs {name} for the high word of {register}. Rename the register {name}."
                )
        RegisterMap.of(self.design)  # Refuses clashing names, also among the registers that are derived.

    def wire(self, m: Module, top: wiring.Component, core: wiring.Component) -> None:
        wire_job(m, top, core, self.design, self.binding)

    def job(self, inputs: Mapping[str, Words], settings: Settings, seed: int) -> Job:
        binding = self.binding
        own = {binding.registers[k].name if k in binding.registers else k: v for k, v in settings.items()}
        job = self.design.job(inputs, own, seed=seed)
        if not binding.derived:
            return job
        derived = {name: expr.value(job.settings) for name, expr in binding.derived.items()}
        for name, value in derived.items():
            if own.get(name, value) != value:
                raise InputError(
                    f"On the ESP socket {name} follows from the other registers: it is {value}, "
                    f"not {own[name]}. Leave it out."
                )
        return replace(job, settings=self.design.job(job.inputs, job.settings | derived, seed=seed).settings)

    def deliverables(self, accelerator: Accelerator, job: Job) -> dict[str, str | bytes]:
        name, device, top = accelerator.stem, self.device, self.top
        outputs = self.design.model(job).outputs
        data = {
            layout.name + "_after" * layout.repeats: to_bits(
                (job.inputs if layout.is_input else outputs)[layout.tensor.name], layout.tensor.type
            ).ravel()
            for layout in layouts(self.design)
            if not layout.tensor.scratch
        }
        # Wider words stay in the source, where the compiler gives them the CPU's byte order.
        linked = {
            key: array.tobytes()
            for key, array in data.items()
            if array.itemsize == 1
            and (array.size > _MOST_SPELLED or key in {c.name for c in constants(self.design)})
        }
        files: dict[str, str | bytes] = {
            f"hw/{device.removesuffix('_rtl')}.xml": render("esp.xml", accelerator),
            "hw/hls/Makefile": "include ../../../common/hls/Makefile\n",
            f"hw/src/{top}/{top}.v": accelerator.whole_verilog,
            "sw/baremetal/Makefile": f"APPNAME := {name}\ninclude $(DRIVERS)/common_bare.mk\n",
            f"sw/baremetal/{name}_job.h": render("job.h", accelerator),
            f"sw/baremetal/{name}.h": render("esp_driver.h", accelerator),
            f"sw/baremetal/{name}.c": render("esp_test.c", accelerator, job, data=data, files=linked.keys()),
            **{f"sw/baremetal/{name}_{key}.bin": content for key, content in linked.items()},
        }
        return {f"{device}/{path}": text for path, text in files.items()}


def _free_id(name: str) -> int:
    """A device ID that follows from `name`."""
    hashed = 0x100 + zlib.crc32(name.encode()) % 0x300
    return hashed + 1 if hashed in TAKEN_IDS else hashed
