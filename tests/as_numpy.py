"""Compares a built function with its own run on NumPy."""

import copy
import warnings

import numpy as np
import pytest

from tilewright import flow
from tilewright.errors import CompileError, InputError

CLOSE = {2: 2e-2, 4: 2e-5, 8: 1e-12}


def by_numpy(function, example):
    """The outputs by name, or None if NumPy raises."""
    arguments = copy.deepcopy(example)
    try:
        with warnings.catch_warnings(action="ignore"):
            result = function(**arguments)
    except (TypeError, ValueError, IndexError):
        return None
    results = {f"y{n}": each for n, each in enumerate(result)} if isinstance(result, tuple) else {"y": result}
    return arguments | ({} if result is None else results)


def assert_as_numpy(function, example, run=flow.model, parameters=None, **options):
    expected = by_numpy(function, example)
    if expected is None:
        with pytest.raises((CompileError, InputError), match=r"\.py:\d+"):
            flow.model(flow.build(function, example=example))
        return
    result = run(built := flow.build(function, parameters, example=example), **options)
    assert getattr(result, "problems", []) == []
    for name, wanted in expected.items():
        if np.ndim(wanted) == 0 and name in example:
            continue
        got = result.outputs.get(name, example.get(name))
        if np.ndim(wanted):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        if name not in built.design.tolerances:
            np.testing.assert_array_equal(got, wanted, name)
            continue
        close = CLOSE[min(np.finfo(each.dtype).dtype.itemsize for each in (got, *floats_in(example)))]
        largest = np.max(np.abs(wanted), initial=1, where=np.isfinite(wanted))
        np.testing.assert_allclose(got, wanted, close, close * largest, err_msg=name)


def floats_in(example):
    return [each for each in example.values() if np.ndim(each) and each.dtype.kind in "fc"]
