"""The accuracy of the Farrow filter's default taps, and of those that it designs."""

from collections.abc import Iterator

import numpy as np

from benchmarks.figure import Case, Figure, case
from tilewright import flow
from tilewright.generators.farrow.parameters import Parameters

EDGES = (0.1, 0.2, 0.3, 0.35, 0.4)
DESIGNED = ((4, 3, 0.1), (7, 3, 0.2), (8, 3, 0.3), (12, 5, 0.3), (16, 4, 0.4))


def worst_error(parameters: dict, edge: float, samples: int = 8192) -> float:
    """The model's error against an exact delay in dB, at the worst delay, on flat noise of 2,900 LSB rms."""
    design, rng = flow.build("farrow", parameters), np.random.default_rng(0)
    length = Parameters(**parameters).table().shape[1]
    frequency = np.fft.fftfreq(samples)
    noise = np.fft.ifft(np.exp(2j * np.pi * rng.random(samples)) * (np.abs(frequency) <= edge))
    noise *= 2900 / np.sqrt(np.mean(np.abs(noise) ** 2))
    errors = []
    for u in np.linspace(-0.5, 0.5, 21):
        y = flow.model(design, {"x": noise / 2**14, "delay": np.full(samples, u)}).outputs["y"] @ [1, 1j]
        ideal = np.fft.ifft(np.fft.fft(noise) * np.exp(-2j * np.pi * frequency * ((length - 1) / 2 + u)))
        errors.append(np.sqrt(np.mean(np.abs(y - ideal)[length:] ** 2)) / 2900)
    return 20 * np.log10(max(errors))


def _errors(_: flow.Accelerator, *, row: str, parameters: dict, edges: tuple[float, ...]) -> Iterator[Figure]:
    return (Figure(row, round(worst_error(parameters, edge), 1), f"dB up to {edge}") for edge in edges)


def cases() -> Iterator[Case]:
    yield case("default", _errors, flow.build("farrow"), row="The default taps", parameters={}, edges=EDGES)
    for length, order, edge in DESIGNED:
        given = {"length": length, "order": order, "bandwidth": edge}
        row = ", ".join(f"`{key}={value}`" for key, value in given.items())
        yield case(
            f"{length} {order}",
            _errors,
            flow.build("farrow", given),
            row=row,
            parameters=given,
            edges=(edge,),
        )
