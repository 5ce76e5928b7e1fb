"""One token of distilgpt2, whose weights are downloaded."""

import runpy
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import snapshot_download

from benchmarks.figure import ROOT, Case, Figure, simulated
from tilewright import flow

PROMPT, NEXT = (464, 1893, 286, 262, 1578), 1829
"""The tokens of "The president of the United", and of " States"."""


def cases() -> Iterator[Case]:
    own = runpy.run_path(str(ROOT / "examples/language/continue_text.py"))
    arrays = own["arguments_of"](
        Path(snapshot_download(own["MODEL"], allow_patterns=own["FILES"])), len(PROMPT)
    )
    built = flow.build(own["decoder"], own["BUDGET"], example=own["prompted"](arrays, PROMPT))

    def measure() -> Iterator[Figure]:
        result, row = simulated(built), "One token of distilgpt2"
        yield Figure(row, int(result.outputs["y"]), "is the token", NEXT, NEXT, in_manual=False)
        yield Figure(row, result.cycles, "cycles")
        yield Figure(row, 100 * own["busy"](result), "% of them reading", least=90)

    yield Case("token", [built], measure)
