"""Runs random programs in the Verilog, a job for each, against NumPy."""

import traceback

import numpy as np
from random_programs import loaded, program_source

from tilewright import flow
from tilewright.hls.values.words import random_words
from tilewright.sim import Options, simulate_jobs

TOGETHER = 10


def failing_line(program, inputs, settings):
    try:
        with np.errstate(all="ignore"):
            program(**inputs, **settings)
    except IndexError as error:
        frames = traceback.extract_tb(error.__traceback__)
        return [frame.lineno for frame in frames if frame.filename.endswith("drawn.py")][-1]
    return None


def check(seeds, tmp_path):
    rng, turn = np.random.default_rng(seeds[0]), seeds[0] // TOGETHER
    program = loaded(program_source(seeds), tmp_path / "drawn.py").drawn
    built, arrays = flow.build(program, clock=[60, 250, 300][turn % 3]), program.types.items()
    given = [
        (
            {name: random_words(rng, type, type.dims) for name, type in arrays if type.dims},
            {"n": int(rng.integers(-16, 16)), "seed": seed},
        )
        for seed in seeds
    ]
    options = Options(simulator="icarus", stall=0.3 * (turn % 2))
    results = simulate_jobs(built, [built.job(*each) for each in given], options)
    for each, result in zip(given, results, strict=True):
        if line := failing_line(program, *each):
            assert (result.counters["error_line"], len(result.problems)) == (line, 1)
        else:
            assert (result.passed, result.problems, result.checked_against) == (True, [], "reference")
