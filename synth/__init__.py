"""Area from Yosys, in total and by block."""

from tilewright.synth.area import Area
from tilewright.synth.yosys import Synthesis, synthesize

__all__ = ["Area", "Synthesis", "synthesize"]
