"""Continues a text with GPT-2, whose every new token comes from the Verilog of examples/numpy/decoder.py.

    pip install ".[weights,examples]"
    python examples/language/continue_text.py "The president of the United" --tokens 1

The model is distilbert/distilgpt2 (Hugging Face, Apache 2.0). NumPy takes in the prompt, up to its last token.
"""

import argparse
import json
import runpy
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

from tilewright import flow

MODEL, FILES = "distilbert/distilgpt2", ["model.safetensors", "config.json", "tokenizer.json"]
BUDGET = {"luts": 60_000, "dsps": 256, "brams": 200, "bus": 512}
PRODUCTS = {"in": "attn.c_attn", "out": "attn.c_proj", "up": "mlp.c_fc", "down": "mlp.c_proj"}
decoder = runpy.run_path(str(Path(__file__).parents[1] / "numpy/decoder.py"))["decoder"]


def arguments_of(folder: Path, length: int) -> dict[str, np.ndarray]:
    """The decoder's arrays, with room for `length` tokens."""
    saved = {
        name.removeprefix("transformer."): each
        for name, each in load_file(folder / "model.safetensors").items()
    }
    shape = json.loads((folder / "config.json").read_text())
    layers, heads = range(shape["n_layer"]), shape["n_head"]
    norms = [*(f"h.{n}.ln_{k}" for n in layers for k in (1, 2)), "ln_f"]
    keys = np.zeros((len(layers), heads, length, shape["n_embd"] // heads), np.float32)
    arrays = {
        "keys": keys,
        "values": keys.copy(),
        "words": saved["wte.weight"],
        "places": saved["wpe.weight"][:length],
    }
    for name, part in (("gains", "weight"), ("biases", "bias")):
        arrays[name] = np.stack([saved[f"{norm}.{part}"] for norm in norms])
        for ours, theirs in PRODUCTS.items():
            arrays[f"{part[0]}_{ours}"] = np.stack([saved[f"h.{n}.{theirs}.{part}"] for n in layers])
    return arrays


def prompted(arrays: dict[str, np.ndarray], tokens: list[int]) -> dict[str, object]:
    """Fills the keys and values of all but the last token. Gives the arguments for that one."""
    for place, token in enumerate(tokens[:-1]):
        decoder(token, place, **arrays)
    return arrays | {"token": tokens[-1], "place": len(tokens) - 1}


def busy(result: flow.Result) -> float:
    """The share of the cycles in which the read channel gave a beat."""
    return result.bytes_read / (BUDGET["bus"] // 8) / result.cycles


def main() -> None:
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=1, help="how many to add")
    parser.add_argument(
        "--weights", type=Path, help="a folder with a GPT-2's files, in place of the download"
    )
    parser.add_argument("--model", action="store_true", help="run the software model, and not the Verilog")
    given = parser.parse_args()
    folder = given.weights or Path(snapshot_download(MODEL, allow_patterns=FILES))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    if not (tokens := tokenizer.encode(given.prompt).ids):
        parser.error("The prompt is empty. Give a word or more.")
    arrays = arguments_of(folder, len(tokens) + given.tokens)
    built = flow.build(decoder, BUDGET, example=prompted(arrays, tokens))
    for _ in range(given.tokens):
        job = {
            "keys": arrays["keys"],
            "values": arrays["values"],
            "token": tokens[-1],
            "place": len(tokens) - 1,
        }
        result = flow.model(built, job) if given.model else flow.sim(built, job)
        if given.model:
            facts = f"{result.predicted_cycles:,} cycles, predicted"
        elif result.passed:
            facts = f"{result.cycles:,} cycles, with the read channel {busy(result):.1%} busy"
        else:
            raise SystemExit("\n".join(result.problems))
        arrays |= {name: result.outputs[name] for name in ("keys", "values")}
        tokens.append(int(result.outputs["y"]))
        print(f"{tokenizer.decode(tokens)}  ({facts})", flush=True)


if __name__ == "__main__":
    main()
