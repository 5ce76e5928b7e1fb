"""Steps of an N-body system, by broadcasting."""

import numpy as np


def pull(position, mass):
    gap = position[None, :, :] - position[:, None, :]
    square = np.sum(gap * gap, axis=-1) + 0.01
    return np.sum(gap * (mass / (square * np.sqrt(square)))[:, :, None], axis=1)


def gravity(position, velocity, mass, dt, steps):
    for _ in range(steps):
        velocity += dt * pull(position, mass)
        position += dt * velocity


def example(rng):
    position, velocity = rng.standard_normal((2, 200, 3), np.float32)
    return {
        "position": position,
        "velocity": velocity,
        "mass": rng.random(200, np.float32),
        "dt": 0.001,
        "steps": 3,
    }
