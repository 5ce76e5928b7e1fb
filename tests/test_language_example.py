"""examples/language, on a seeded GPT-2 of one layer and ten words."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

EXAMPLE = Path(__file__).parent.parent / "examples/language/continue_text.py"
WORDS = "abcdefghij"


def save_model(folder, size=8):
    shapes = {"wte.weight": (len(WORDS), size), "wpe.weight": (8, size)}
    shapes |= {
        f"{norm}.{part}": (size,) for norm in ("h.0.ln_1", "h.0.ln_2", "ln_f") for part in ("weight", "bias")
    }
    products = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    for name, (rows, columns) in products.items():
        shapes |= {f"h.0.{name}.weight": (rows * size, columns * size), f"h.0.{name}.bias": (columns * size,)}
    rng = np.random.default_rng(0)
    save_file(
        {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()},
        folder / "model.safetensors",
    )
    (folder / "config.json").write_text(json.dumps({"n_layer": 1, "n_head": 2, "n_embd": size}))
    model = {"type": "WordLevel", "vocab": {word: n for n, word in enumerate(WORDS)}, "unk_token": "a"}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": model,
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


@pytest.mark.full
def test_it_prints_the_tokens_that_numpy_gives(tmp_path, monkeypatch, capsys):
    save_model(tmp_path)
    own, tokens = runpy.run_path(str(EXAMPLE)), [1, 2]
    own["BUDGET"].update(luts=30_000, bus=64)
    for _ in range(3):
        tokens.append(int(own["decoder"](**own["prompted"](own["arguments_of"](tmp_path, 5), tokens))))
    monkeypatch.setattr(sys, "argv", ["", "b c", "--tokens", "3", "--model", "--weights", str(tmp_path)])
    own["main"]()
    text = capsys.readouterr().out.splitlines()[-1].partition("(")[0]
    assert text.replace(" ", "") == "".join(WORDS[token] for token in tokens)
