"""Area and clock rate together."""

from dataclasses import replace

from tilewright.errors import InputError
from tilewright.sim import Progress
from tilewright.soc import Accelerator
from tilewright.synth import Device, Synthesis, choose_device, route, synthesize
from tilewright.toolchain.nextpnr import require_router


def routed_device(target: str, pnr: bool, device: str | None, speed: int | None) -> Device | None:
    """The device to route on, if any. Raises `InputError` for choices that do not go together."""
    if pnr:
        return choose_device(target, device, speed)
    if device is not None or speed is not None:
        raise InputError("--device and --speed are for place and route. Add --pnr.")
    return None


def check_device(accelerator: Accelerator, pnr: bool, device: str | None, speed: int | None) -> Device | None:
    """The same, having made sure of nextpnr before any slow step."""
    if chosen := routed_device(accelerator.design.platform.target, pnr, device, speed):
        require_router(chosen.target)
    return chosen


def implement(accelerator: Accelerator, device: Device | None, progress: Progress | None) -> Synthesis:
    """Synthesize, and with a `device`, place and route."""
    design = accelerator.design
    routing = route(accelerator, device, progress=progress) if device else None
    area = synthesize(accelerator.verilog, accelerator.top, design.platform.target, progress=progress)
    mhz, rate = routing.fmax_mhz if routing else design.platform.clock_mhz, design.rate()
    return replace(
        area,
        clock_mhz=design.platform.clock_mhz,
        fmax_mhz=routing.fmax_mhz if routing else None,
        routing=routing,
        throughput=round(rate.per_cycle * mhz, 3) if rate else None,
        throughput_unit=rate.unit if rate else None,
        tools=area.tools | (routing.tools if routing else {}),
    )
