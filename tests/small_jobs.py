"""The shipped designs at small sizes on their own ports, and short jobs for them."""

import functools

import numpy as np
from shipped import SMALL

from tilewright import flow
from tilewright.hls.values.words import random_words

RAGGED = {"farrow": {"lanes": 2}, "fir": {"lanes": 2}, "dft": {"n": 2, "ssr": 4}}
"""Parameters with which an odd number of tokens leaves dead lanes."""


@functools.cache
def native(name, **more):
    """The accelerator with no DMA added: a stream design keeps its streams."""
    return flow.build(name, SMALL[name][0] | more)


def small_job(accelerator, seed=0, tokens=37, **settings):
    """Full-range data that differs with the seed, a few hundred cycles long at most."""
    design, random = accelerator.design, np.random.default_rng(seed)
    if design.uses_memory:
        return accelerator.job({}, SMALL[design.name][1] | settings, seed=seed)
    lead = (3, tokens) if design.inputs[0].video else (tokens,)
    inputs = {p.name: random_words(random, p.type, (*lead, *p.token_shape)) for p in design.inputs}
    return accelerator.job(inputs, settings)


def assert_passed(results):
    problems = {number: result.problems for number, result in enumerate(results) if result.problems}
    assert not problems, problems
    assert all(result.passed for result in results)
