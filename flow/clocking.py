"""Area and clock rate together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tilewright.errors import InputError
from tilewright.hls.targets import find_target
from tilewright.sim import Progress
from tilewright.soc import Accelerator
from tilewright.synth import Device, Synthesis, choose_device, route, synthesize
from tilewright.synth.standard_cells import Cells, measure, read_cells
from tilewright.toolchain.nextpnr import require_router

Liberty = str | Path | Sequence[str | Path] | None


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


def check_cells(
    target: str, liberty: Liberty, macros: str | Path | None, dont_use: str | Sequence[str] | None
) -> Cells | None:
    """The libraries to synthesize for, if the target is an ASIC."""
    paths = [Path(path) for path in ([liberty] if isinstance(liberty, str | Path) else liberty or [])]
    if not find_target(target).standard_cells:
        if paths or macros or dont_use:
            raise InputError(
                f"--dont-use, --liberty and --macros are for the target asic, not {target}. Use --target asic."
            )
        return None
    if not paths:
        raise InputError(
            "An ASIC's area depends on its cells. Give their library, as in --liberty cells.lib."
        )
    return read_cells(
        paths, Path(macros) if macros else None, [dont_use] if isinstance(dont_use, str) else dont_use or []
    )


def implement(
    accelerator: Accelerator, device: Device | None, progress: Progress | None, cells: Cells | None = None
) -> Synthesis:
    """Synthesize, and with a `device`, place and route."""
    design = accelerator.design
    routing = route(accelerator, device, progress=progress) if device else None
    if cells:
        totals, details = measure(accelerator, cells, progress)
        area = Synthesis(**totals, target=design.platform.target, standard_cells=details)
    else:
        area = synthesize(
            accelerator.whole_verilog, accelerator.top, design.platform.target, progress=progress
        )
    mhz, rate = routing.fmax_mhz if routing else design.platform.clock_mhz, design.rate()
    mhz = min(mhz, 1000 / area.delay_ns) if area.delay_ns else mhz
    return replace(
        area,
        clock_mhz=design.platform.clock_mhz,
        fmax_mhz=routing.fmax_mhz if routing else None,
        routing=routing,
        throughput=round(rate.per_cycle * mhz, 3) if rate else None,
        throughput_unit=rate.unit if rate else None,
        tools=area.tools | (routing.tools if routing else {}),
        over_budget=_over_budget(area, design.most_area),
    )


def _over_budget(area: Synthesis, budget: Mapping[str, int]) -> str | None:
    """The budget that it advises is cut by the share by which the design is over, and 2% more."""
    if not (over := {name: used for name, most in budget.items() if (used := getattr(area, name)) > most}):
        return None
    found = " and ".join(f"{name}={used:g} for a budget of {budget[name]}" for name, used in over.items())
    advice = " ".join(f"-p {name}={int(0.98 * budget[name] ** 2 / used)}" for name, used in over.items())
    return f"Synthesis found {found}: the estimate was too low. Build it with {advice}."
