"""The operation that docs/architecture.md adds is traced, modelled, compiled and simulated."""

import re
from pathlib import Path

import numpy as np
from kernel_bench import Case, full_range, simulate

from tilewright.hls.ir.graph import Node, Operation
from tilewright.hls.kernel import Value, compile_kernel, kernel
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.source import here
from tilewright.hls.values.types import Unsigned

PAGE = Path(__file__).parents[3] / "docs" / "architecture.md"


def test_an_operation_is_one_class():
    scope = {"np": np, "Node": Node, "Operation": Operation, "Value": Value, "here": here}
    exec(re.search(r"^class Parity.*?(?=^```)", PAGE.read_text(), re.S | re.M)[0], scope)
    traced = kernel(lambda x: scope["parity"](x) + 2).trace({"x": Unsigned(9)})
    inputs = {"x": full_range(Unsigned(9), 40)}
    expected = [int(x).bit_count() % 2 + 2 for x in inputs["x"]]
    pipeline = compile_kernel(traced, Platform("ecp5", 100))
    assert list(traced.evaluate(inputs, {})[0]["y"]) == expected
    assert list(simulate([Case(pipeline, inputs)])[0]["y"]) == expected
    assert pipeline.report()["operators"]["parity"] == 1
