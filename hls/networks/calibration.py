"""A float model as a network, and how far that is from it."""

from pathlib import Path

import numpy as np

from tilewright.formats.documents import Json
from tilewright.formats.networks.layers import Activation, Network
from tilewright.formats.networks.onnx_calibration import calibrated
from tilewright.formats.notes import note
from tilewright.hls.networks.inputs import input_bytes
from tilewright.hls.networks.reference import infer_each


def quantise(path: Path, calibration: Path) -> tuple[Network, Json]:
    """Also gives the manifest's entry for the errors, which a note states too."""
    network, count, inputs, wanted = calibrated(path, calibration)
    words = {name: input_bytes(x, network, name)[0] for name, x in zip(network.inputs, inputs, strict=True)}
    found, compared = infer_each(network, words), len(inputs[0])
    errors = {
        name: _errors(y, found[name], floats)
        for (name, y), floats in zip(network.outputs.items(), wanted, strict=True)
    }
    told = "; ".join(
        f"{name} differs from the float model's in {own['differing']:.1%} of its indices"
        if "differing" in own
        else f"{name} differs from the float model's by at most {own['largest']:.3g}, and by {own['rms']:.3g} RMS, "
        f"where its own RMS is {own['float_rms']:.3g}"
        for name, own in errors.items()
    )
    note(
        f"{path.name} was quantised with the {count:,} inputs of {calibration.name}. On {compared} of them, {told}."
    )
    return network, {"calibration": calibration.name, "inputs": count, "compared": compared, "errors": errors}


def _errors(y: Activation, words: np.ndarray, floats: np.ndarray) -> dict[str, float]:
    if y.index_bytes:
        return {"differing": float(np.mean(words != floats))}
    errors = (words.astype(np.float64) - y.zero) * y.scale - floats
    rms, own = (np.sqrt(np.mean(np.square(each, dtype=np.float64))) for each in (errors, floats))
    return {
        key: float(f"{value:.4g}")
        for key, value in {"largest": np.abs(errors).max(), "rms": rms, "float_rms": own}.items()
    }
