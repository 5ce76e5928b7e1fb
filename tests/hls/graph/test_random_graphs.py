from contextlib import suppress

import numpy as np
import pytest
from random_graphs import Builder
from tiers import tiered

from tilewright.errors import InputError
from tilewright.hls.graph.graph import ancestors
from tilewright.sim import Options, simulate
from tilewright.soc import Accelerator


def test_every_kind_of_stream_node_is_drawn():
    drawn = set()
    for builder in map(Builder, range(40)):
        ends = builder.ends(builder.outputs()).values()
        drawn |= {type(node).__name__ for node in ancestors(*(getattr(end, "node", end) for end in ends))}
    assert drawn >= {
        *(
            "Source",
            "KernelNode",
            "Gather",
            "Scatter",
            "Fold",
            "PingPong",
            "WindowNode",
            "Custom",
            "PlaceNode",
            "LineNode",
        ),
        *("PadNode", "Cut", "Decimate", "Channels", "Switch", "Merge", "LoopNode", "Status", "Bincount"),
        *("StretchRows", "StretchColumns"),
    }


@pytest.mark.parametrize("seed", tiered(dict.fromkeys([*range(10), 66, *range(150)]), quick=4, full=7))
def test_never_hangs_and_runs_as_predicted(seed):
    builder = Builder(seed)
    design = builder.design()
    accelerator, port = Accelerator(design), design.inputs[0]
    sample = design.job({}, builder.settings, seed=seed).inputs["x"]
    one = sample[: builder.rng.randint(4, 12)] if port.video else sample
    job = design.job({"x": np.stack([one, ~one])}, builder.settings)
    for width in range(builder.rng.choice([1, 4, 10, 999]), one.shape[-1] * port.video):
        with suppress(InputError):
            job = design.job({"x": np.stack([one, ~one])[..., :width]}, builder.settings)
            break
    # A starved pipeline has bubbles, and a choked one has none: they deadlock in different ways.
    for stall, sink_stall in [(0.7, 0), (0.3, 0.7), (0, 0)]:
        result = simulate(
            accelerator, job, Options(simulator="icarus", seed=seed, stall=stall, sink_stall=sink_stall)
        )
        assert (result.passed, result.problems) == (True, [])
    assert result.cycles == pytest.approx(result.predicted_cycles, rel=0.03)
