"""Everything that goes with the Verilog: drivers, register description, packaging and datasheet."""

from contextlib import suppress

from tilewright.errors import InputError
from tilewright.hls.interface.design import Job
from tilewright.hls.targets import TARGETS
from tilewright.hls.values.expr import Register
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.tensor import Tensor
from tilewright.soc.accelerator import Accelerator
from tilewright.soc.axi import AxiSocket
from tilewright.soc.layouts import constant_files
from tilewright.soc.rendering import render

_SMALL_SIZES = (6, 16, 64)
_SMALL_EXAMPLE = 1 << 14
"""Elements of a plain function's example that is kept whole, even if its sizes are registers."""


def deliverables(accelerator: Accelerator, job: Job) -> dict[str, str | bytes]:
    """The files by their paths in the output folder. `job` is the one that test programs hold."""
    name, target = accelerator.stem, accelerator.design.platform.target
    files: dict[str, str | bytes] = {
        **accelerator.files(),
        **accelerator.wrapper.deliverables(accelerator, job),
        **constant_files(accelerator.design, name),
    }
    if accelerator.registers.slots and accelerator.wrapper.has_bus:
        files[f"{name}.rdl"] = render("registers.rdl", accelerator)
    part = TARGETS[target].vivado_part or TARGETS[Platform.target].vivado_part
    if not TARGETS[target].standard_cells:
        files[f"{name}_vivado.tcl"] = render("vivado.tcl", accelerator, part=part)
        files[f"{name}_ooc.xdc"] = render("clock.sdc", accelerator, vivado=True)
        if isinstance(accelerator.wrapper, AxiSocket):
            files[f"{name}_package.tcl"] = render("package.tcl", accelerator, part=part)
    return files | {
        f"{name}.core": render("fusesoc.core", accelerator),
        f"{name}.md": render("datasheet.md", accelerator),
        f"{name}.sdc": render("clock.sdc", accelerator, vivado=False),
    }


def small_job(accelerator: Accelerator) -> Job:
    """A seeded job that is small enough to keep in a source file, or else the design's default one."""
    if (sample := accelerator.design.sample) and sum(a.size for a in sample.values()) <= _SMALL_EXAMPLE:
        return accelerator.job({}, {})
    tensors = [port for port in accelerator.design.inputs if isinstance(port, Tensor)]
    # Short axes of the later inputs, such as a filter's, keep their defaults.
    sizes = {size for tensor in tensors[:1] for size in tensor.shape if isinstance(size, Register)}
    sizes |= {size for t in tensors[1:] for size in t.shape if isinstance(size, Register) and size.high > 16}
    for wanted in _SMALL_SIZES if sizes else ():
        with suppress(InputError):
            small = {r.name: min(max(wanted + -wanted % r.multiple, r.low), r.high) for r in sizes}
            return accelerator.job({}, small)
    return accelerator.job({}, {})
