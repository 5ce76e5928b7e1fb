"""The shipped designs with random parameters, sockets, targets and jobs, all small and all legal."""

import random

import numpy as np
from kernel_bench import full_range

from tilewright import flow
from tilewright.hls import Signed, Unsigned
from tilewright.hls.targets import TARGETS
from tilewright.sim import Options

BUSES = [32, 64, 64, 128, 256, 512]
MULTIPLIERS = ["auto", "dsp", "logic"]


def _samples(rng, type, tokens):
    return full_range(type, tokens, rng.getrandbits(32))


def gemm(rng, target):
    most = rng.choice([1, 7, 16, 19, 65535])
    parameters = {
        "dtype": rng.choice(["int8", "int16", "int32"]),
        "tile": rng.randint(1, 20),
        "max_size": most,
    }
    parameters |= {"naive": True} if rng.random() < 0.1 else {"macs": rng.randint(1, 24)}

    def job():
        return {}, {size: rng.randint(1, min(most, 19)) for size in "mnk"} | rng.choice(
            [{}, {"b_transposed": 1}]
        )

    return parameters, job


def farrow(rng, target):
    shape = rng.randint(1, 4), rng.randint(1, 6)
    pool = [0, 1, -1, 16384, -32768, 32767, *(rng.randint(-32768, 32767) for _ in range(6))]
    parameters = {"lanes": rng.randint(1, 3), "channels": rng.choice([1, 1, 2, 3, 5, 12])}
    parameters |= {"guard_bits": rng.randint(0, 8), "multipliers": rng.choice(MULTIPLIERS)}
    parameters["taps"] = [[rng.choice(pool) for _ in range(shape[1])] for _ in range(shape[0])]

    def job():
        x = _samples(rng, Signed(16)[3], rng.randint(1, 90))
        return {"x": x[:, :2], "delay": x[:, 2]}, {}

    return parameters, job


def fir(rng, target):
    pool = [0, 1, -1, 16384, -32768, 32767, *(rng.randint(-32768, 32767) for _ in range(6))]
    parameters = {
        "up": rng.choice([1, 1, 2, 3]),
        "down": rng.choice([1, 1, 2, 3]),
        "lanes": rng.randint(1, 3),
    }
    parameters |= {key: rng.random() < 0.3 for key in ("complex", "loadable")}
    parameters |= {
        "shift": rng.choice([0, 9]),
        "out_bits": rng.choice([None, 16]),
        "ii": rng.choice([1, 1, 3]),
    }
    parameters |= {
        "taps": [5, *rng.choices(pool, k=rng.randint(0, 8))],
        "multipliers": rng.choice(MULTIPLIERS),
    }
    sample = Signed(16)[2] if parameters["complex"] else Signed(16)
    return parameters, lambda: ({"x": _samples(rng, sample, 36 * rng.randint(1, 3))}, {})


def dft(rng, target):
    n = rng.randint(2, 9)
    parameters = {"n": n, "ssr": rng.choice([ssr for ssr in range(1, 13) if n % ssr == 0 or ssr % n == 0])}
    parameters |= {"arch": rng.choice(["folded", "mac_array"]), "inverse": rng.random() < 0.5}
    parameters |= {"shift": rng.choice([0, 3, rng.randint(0, 23)]), "out_bits": rng.randint(2, 32)}
    parameters["multipliers"] = rng.choice(MULTIPLIERS)
    return parameters, lambda: ({"x": _samples(rng, Signed(16)[n, 2], rng.randint(1, 20))}, {})


def fft(rng, target):
    stages = rng.randint(3, 7)
    parameters = {"n": 1 << stages, "ssr": rng.choice([1, 1, 2, 4, 8]), "inverse": rng.random() < 0.5}
    parameters |= {"shift": rng.choice([0, 3, rng.randint(0, 23)]), "out_bits": rng.randint(2, 32)}
    parameters |= {"order": rng.choice(["natural", "bit_reversed"]), "guard_bits": rng.randint(0, 3)}
    return parameters, lambda: ({"x": _samples(rng, Signed(16)[1 << stages, 2], rng.randint(1, 3))}, {})


def color_detect(rng, target):
    def job():
        ranges = {name: rng.randint(0, 255) for name in ("low1", "high1", "low2", "high2")}
        return {"x": _samples(rng, Unsigned(8)[rng.randint(1, 30), 4], rng.randint(1, 5))}, ranges

    return {"pixels": rng.choice([1, 2, 4, 8]), "hue": rng.choice(["opencv", "aie"])}, job


def _finish(rng, suffix, channels):
    """A layer's bias and scale, and a shift that leaves most of its results unsaturated."""
    tensors = {
        f"bias{suffix}": np.array([rng.randint(-20000, 20000) for _ in range(channels)]),
        f"scale{suffix}": np.array([rng.randint(0, 65535) for _ in range(channels)]),
    }
    return tensors, {f"shift{suffix}": rng.randint(22, 25)}


def conv(rng, target):
    macs, kernel, size = rng.choice([1, 2, 4, 7, 8, 16, 32]), rng.randint(1, 5), rng.choice([3, 7, 8, 4095])
    parameters = {
        "macs": macs,
        "max_kernel": kernel,
        "max_size": size,
        "max_channels": rng.choice([11, 16, 4095]),
    }
    parameters |= {"max_row": rng.randint(128, 400), "max_filter": rng.randint(300, 600)}
    parameters["pack"] = macs > 1 and target.startswith("xc") and rng.random() < 0.5

    def job():
        settings = {f"pad_{side}": rng.randint(0, kernel) for side in ("top", "bottom", "left", "right")}
        for axis, before, after in (("height", "top", "bottom"), ("width", "left", "right")):
            settings[axis] = rng.randint(1, min(size, 7))
            padded = settings[axis] + settings[f"pad_{before}"] + settings[f"pad_{after}"]
            settings[f"kernel_{axis}"] = rng.randint(1, min(kernel, padded))
        settings |= {name: rng.randint(1, min(11, 2 + macs)) for name in ("in_channels", "out_channels")}
        settings |= {"stride": rng.randint(1, 2), "relu": rng.randint(0, 1), "x_signed": rng.randint(0, 1)}
        settings |= {
            "pad_value": rng.randint(0, 255) - 128 * settings["x_signed"],
            "y_zero": rng.randint(-50, 50),
        }
        tensors, shift = _finish(rng, "", settings["out_channels"])
        return tensors, settings | shift

    return parameters, job


def bottleneck(rng, target):
    channels, mid = rng.randint(1, 20), rng.randint(1, 9)
    parameters = {"macs": rng.randint(16, 60), "channels": channels, "mid_channels": mid}
    parameters |= {"out_channels": rng.choice([0, 0, rng.randint(1, 20)]), "stride": rng.choice([1, 1, 2])}
    parameters |= {"max_width": rng.randint(1, 8), "max_height": rng.choice([1, 4, 5, 4095])}
    parameters["pack"] = target.startswith("xc") and rng.random() < 0.4
    outputs = parameters["out_channels"] or channels
    projects = parameters["stride"] > 1 or outputs != channels

    def job():
        settings = {axis: rng.randint(1, min(parameters[f"max_{axis}"], 6)) for axis in ("height", "width")}
        settings |= {"channels": rng.randint(1, channels), "mid_channels": rng.randint(1, mid)}
        settings |= {"out_channels": rng.randint(1, outputs)} if projects else {}
        settings |= {"x_signed": rng.randint(0, 1), "shift4": 15}
        settings |= {f"{side}_scale": rng.randint(0, 65535) for side in ("main", "skip")}
        last, tensors = settings.get("out_channels", settings["channels"]), {}
        counts = {"1": settings["mid_channels"], "2": settings["mid_channels"], "3": last}
        for suffix, count in (counts | ({"_skip": last} if projects else {})).items():
            more, shift = _finish(rng, suffix, count)
            tensors, settings = tensors | more, settings | shift
        return tensors, settings

    return parameters, job


DRAWS = [gemm, conv, bottleneck, farrow, fir, fft, dft, color_detect]


def _scattered(rng, accelerator, inputs, settings):
    """The job with gaps between its rows, and its tensors at any place in their pages."""
    seed, slots = rng.getrandbits(32), accelerator.registers.settings
    for ending, most in (("_stride", 9), ("_address", 4095)):
        dense = accelerator.job(inputs, settings, seed=seed).settings
        free = [slot.setting for slot in slots if slot.name.endswith(ending)]
        settings = settings | {
            r.name: dense[r.name] + rng.randint(0, most) // r.multiple * r.multiple for r in free
        }
    return accelerator.job(inputs, settings, seed=seed)


def random_build(seed):
    """An accelerator, a few jobs for it, and the bench's options."""
    rng, draw = random.Random(seed), DRAWS[seed % len(DRAWS)]
    target, socket = rng.choice(list(TARGETS)), rng.choice(["axi", "axi", "esp"])
    parameters, job = draw(rng, target)
    if in_memory := draw in DRAWS[:3] or socket == "esp" or rng.random() < 0.5:
        parameters["bus"] = rng.choice([32, 64] if socket == "esp" else BUSES)
        if socket == "axi":
            parameters |= {
                "max_burst": rng.choice([1, 2, 16, 256]),
                "address_bits": rng.choice([24, 32, 40, 64]),
            }
    clock = TARGETS[target].clock_mhz * rng.choice([0.3, 1, 1, 1.2])
    accelerator = flow.build(
        draw.__name__, parameters, target=target, clock=clock, socket=socket, dma=in_memory
    )
    # A stream filter's history outlives a job, and each job is compared with a run from reset.
    count = 4 if in_memory or draw not in (farrow, fir) else 1
    jobs = [_scattered(rng, accelerator, *job()) for _ in range(count)]
    options = {"stall": rng.choice([0, 0.3, 0.7]), "mem_latency": rng.choice([0, 3, 20, 60])}
    return accelerator, jobs, Options(simulator="icarus", seed=seed, lazy_ready=rng.random() < 0.3, **options)
