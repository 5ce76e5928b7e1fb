"""One token of distilgpt2, whose weights are downloaded."""

import runpy
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import snapshot_download

from benchmarks.figure import ROOT, Figure, simulated
from tilewright import flow

PROMPT, NEXT = (464, 1893, 286, 262, 1578), 1829
"""The tokens of "The president of the United", and of " States"."""


def figures() -> Iterator[Figure]:
    own = runpy.run_path(str(ROOT / "examples/language/continue_text.py"))
    arrays = own["arguments_of"](
        Path(snapshot_download(own["MODEL"], allow_patterns=own["FILES"])), len(PROMPT)
    )
    built = flow.build(own["decoder"], own["BUDGET"], example=own["prompted"](arrays, PROMPT))
    result = simulated(built)
    yield Figure("distilgpt2: the next token", int(result.outputs["y"]), NEXT, NEXT)
    yield Figure("distilgpt2: cycles for it", result.cycles)
    yield Figure("distilgpt2: the read channel is busy", 100 * own["busy"](result), least=90, unit="%")
