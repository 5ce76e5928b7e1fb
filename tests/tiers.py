"""Deals the seeds of a random test among `make test`, `make test-full` and `make soak`."""

import pytest


def tiered(cases, *, quick=0, full=0):
    """The first `quick` cases run by default, the next `full` in `make test-full`, and the rest in `make soak`."""
    marks = [[]] * quick + [[pytest.mark.full]] * full
    return [
        pytest.param(case, marks=marks[n] if n < len(marks) else [pytest.mark.soak])
        for n, case in enumerate(cases)
    ]
