"""`make demo` as a newcomer meets it: a fresh clone, with no packages or programs installed."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator

from benchmarks.figure import ROOT, Figure


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", ROOT, f"{folder}/clone"], check=True)
        fresh = os.environ | {
            "XDG_CACHE_HOME": f"{folder}/cache",
            "TILEWRIGHT_CACHE": f"{folder}/cache/tilewright",
        }
        start = time.perf_counter()
        make = subprocess.Popen(
            ["make", "demo"],
            cwd=f"{folder}/clone",
            env=fresh,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(make.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        raise SystemExit("`make demo` failed in a fresh clone.")
    yield Figure("`make demo` from a fresh clone and an empty cache", seconds, 240, unit=" s")
    yield Figure("Its largest process", usage.ru_maxrss / 1024, 2048, unit=" MB")
