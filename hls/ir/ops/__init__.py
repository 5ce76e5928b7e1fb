"""The operations, and their constructors, which work out a result's range and fold what the ranges decide."""

# ruff: noqa: F401, F403
from tilewright.hls.ir.graph import const, refold, within
from tilewright.hls.ir.ops.arithmetic import *
from tilewright.hls.ir.ops.casts import *
from tilewright.hls.ir.ops.counters import *
from tilewright.hls.ir.ops.formulas import *
from tilewright.hls.ir.ops.logic import *
from tilewright.hls.ir.ops.scalars import *
from tilewright.hls.ir.ops.stored import *
from tilewright.hls.ir.ops.words import *
