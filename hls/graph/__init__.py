"""The dataflow graph, and all that a node is written with. See docs/architecture.md."""

from tilewright.hls.graph.folding import Folding
from tilewright.hls.graph.framing import Counts, Framing, Steps, framing_of
from tilewright.hls.graph.loops import Axis, Iteration, Loop, Nest, Turns, nest_of
from tilewright.hls.graph.model import Places, Run
from tilewright.hls.graph.node import Node, Ports
from tilewright.hls.graph.process import RateChange
from tilewright.hls.graph.slots import Pace, SlotPlan
from tilewright.hls.graph.storage import Storage
from tilewright.hls.graph.stream import Stream
from tilewright.hls.graph.timing import JobTiming
from tilewright.hls.graph.transfer import Transfer
from tilewright.hls.graph.wiring import Site

__all__ = [
    "Axis",
    "Counts",
    "Folding",
    "Framing",
    "Iteration",
    "JobTiming",
    "Loop",
    "Nest",
    "Node",
    "Pace",
    "Places",
    "Ports",
    "RateChange",
    "Run",
    "Site",
    "SlotPlan",
    "Steps",
    "Storage",
    "Stream",
    "Transfer",
    "Turns",
    "framing_of",
    "nest_of",
]
