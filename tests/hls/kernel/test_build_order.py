"""Float operators are traced once and shared, so they must keep nothing of the design that came first."""

import subprocess
import sys

import pytest

SCRIPT = """
import hashlib, sys
from tilewright import flow
from tilewright.hls import Float32, design, kernel, reduce

@kernel
def first(x: Float32):
    early = x * x + x
    return early

@design
def summed(x: Float32):
    return reduce(x, 2)

@design
def second(x: Float32):
    late = reduce(x * x + x, 4)
    return late

if sys.argv[1] == "after":
    before = [flow.build(each).verilog for each in (first, summed)]
print(hashlib.sha256(flow.build(second).verilog.encode()).hexdigest())
"""


@pytest.mark.full
def test_the_verilog_does_not_depend_on_what_was_built_before(tmp_path):
    (script := tmp_path / "both.py").write_text(SCRIPT)
    alone, after = (subprocess.check_output([sys.executable, script, how]) for how in ("alone", "after"))
    assert alone == after
