"""Designs share float operators, constants and registers, which must keep nothing of the design that came first."""

import gc
import subprocess
import sys

import numpy as np
import pytest

from tilewright import flow
from tilewright.hls.ir import expressions as ex
from tilewright.hls.values.expr import Register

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


def test_the_order_of_shared_nodes_does_not_depend_on_which_was_made_first():
    def shown(step):
        leaves = [ex.of_size(Register(name, 1, 77)) for name in "abc"[::step]]
        nodes = [*(ex.const(n) for n in range(7001, 7009)[::step]), ex.mul(leaves[0], leaves[2]), leaves[1]]
        return [each.op.text([arg.op.text([]) for arg in each.args]) for each in ex.in_order(nodes)]

    assert len(shown(1)) == 12
    assert shown(1) == shown(-1)


def test_no_garbage_is_collected_while_a_program_compiles(monkeypatch):
    def doubled(x):
        return 2 * x

    collecting, intern = set(), ex.intern
    monkeypatch.setattr(
        ex, "intern", lambda node: collecting.add(gc.isenabled() and node.args != ()) or intern(node)
    )
    flow.build(doubled, {"luts": 9000}, example={"x": np.arange(64, dtype=np.int32)})
    assert collecting == {False} and gc.isenabled()
