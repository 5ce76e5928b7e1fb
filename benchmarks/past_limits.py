"""Commands past the limits in each row of docs/limits.md. Tests check the messages, and `limits` times them."""

import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path

_HEAD = """\
import numpy as np
from pydantic import create_model
from tilewright.hdl.streams import Stage
from tilewright.hls import *
S = Signed(8)
"""
_HUGE = 10**10


@dataclass(frozen=True)
class PastLimit:
    message: str
    """Part of what the refusal must say."""
    command: str
    files: dict[str, str | bytes | int] = field(default_factory=dict)
    """The contents of each, or the size of one that holds only zeros."""

    def prepare(self, folder: Path) -> list[str]:
        """Write the files into `folder`, and return the arguments to run there."""
        for name, content in self.files.items():
            with (folder / name).open("wb") as file:
                if isinstance(content, int):
                    file.truncate(content)
                else:
                    file.write(content.encode() if isinstance(content, str) else content)
        return self.command.split()


def _own(
    message: str, result: str, arguments: str = "x: S", decorator: str = "kernel", options: str = ""
) -> PastLimit:
    source = f"{_HEAD}@{decorator}\ndef own({arguments}):\n    return {result}\n"
    return PastLimit(message, f"generate own.py -o out {options}", {"own.py": source})


def _graph(message: str, result: str, arguments: str = "x: S") -> PastLimit:
    return _own(message, result, arguments, "design")


def _ports(message: str, options: str) -> PastLimit:
    design = f"stream_design('own', source('x', S, {options}) + 1, platform)"
    source = f"{_HEAD}OWN = Generator('own', '', create_model('P'), lambda p, platform: {design})\n"
    return PastLimit(message, "generate own.py -o out", {"own.py": source})


def _nest(message: str, result: str, schedule: str) -> PastLimit:
    return _own(message, result, "x: S, i: Index, j: Index, k: Index", f"loop_nest({schedule})")


def _png_header(side: int) -> bytes:
    chunks = (b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0), b"IDAT")
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _sweep(name: str, count: int) -> str:
    return f"-p {name}={','.join(map(str, range(1, count + 1)))}"


CASES = {
    "gemm": PastLimit("equal to 1024", "generate gemm -o out -p macs=1025"),
    "farrow": PastLimit("equal to 16", "generate farrow -o out -p lanes=17"),
    "taps": PastLimit("up to 64 taps", "generate farrow -o out -p taps=t.csv", {"t.csv": "1," * 64 + "1\n"}),
    "dft": PastLimit("equal to 128", "generate dft -o out -p n=129"),
    "color_detect": PastLimit("1, 2, 4 or 8", "generate color_detect -o out -p pixels=16"),
    "conv": PastLimit("equal to 4096", "generate conv -o out -p macs=4097"),
    "bottleneck": PastLimit("equal to 8192", "generate bottleneck -o out -p macs=8193"),
    "word": _own("at most 4,096 bits", "x", f"x: Signed({_HUGE})"),
    "array": _own("at most 65,536 elements", "x", f"x: S[{_HUGE}]"),
    "power": _own("may have 65,536", f"cast(x ** {_HUGE}, S)"),
    "left shift": _own("from 0 to 65536", f"x << {_HUGE}"),
    "right shift": _own("from 0 to 65536", f"cast(x >> {_HUGE}, S)"),
    "field": _own("stop <= 65536", f"x.bits({_HUGE}, {_HUGE} + 1)"),
    "shift by a signal": _own("from 0 to 255", "x << n", "x: S, n: Unsigned(9)"),
    "table": _own("may have 1,048,576", "lookup(np.arange(2**21), x)", "x: Unsigned(21)"),
    "delay": _own("from 0 to 1048576", f"delay(x, {_HUGE})"),
    "delay of many channels": _own("may have 67,108,864", "delay(x, 2**20)", options="-p channels=4096"),
    "firings": _own("from 1 to 65,536", f"emit(x, hold=x > 0, most={_HUGE})"),
    "ii": _own("from 1 to 4,096", "x * x", decorator=f"kernel(ii={_HUGE})"),
    "lanes": _own("equal to 256", "x", options="-p lanes=257"),
    "beat": _own("may have 4,096", "x", "x: S[4097]"),
    "channels": _ports("from 1 to 1,048,576", f"channels={_HUGE}"),
    "group": _ports("from 1 to 1,048,576", f"group=({_HUGE},)"),
    "rate change": _graph("from 1 to 1,048,576", f"repeat(x, {_HUGE})"),
    "FIFO": _graph("from 1 to 1,048,576", f"fifo(x, {_HUGE})"),
    "rates together": _graph("the limit is 268,435,456", "repeat(repeat(x, 2**20), 2**20)"),
    "reductions together": _graph("the limit is 268,435,456", "reduce(reduce(x, 2**20), 2**20)"),
    "rates of video": _graph("the limit is 268,435,456", "repeat(x, 2**20)", "x: Video(S)"),
    "custom node": _graph("from 1 to 4,194,304", f"custom(x, lambda: Stage(8), abs, latency={_HUGE})"),
    "window": _graph("from 1 to 31", "window(x, 33)", "x: Video(S)"),
    "frame": _graph("1 to 16384 pixels", "window(x, 3)", "x: Video(S, 16385)"),
    "tile": _nest("equal to 4096", "x[i, j, k] + 1", "tile={'i': 4097}"),
    "unrolling": _nest("the limit is 1024", "x[i, j, k] + 1", "unroll={'i': 64, 'j': 64}"),
    "buffer": _nest("may have 67,108,864", "x[i, j, k] + 1", "tile=dict.fromkeys('ijk', 4096)"),
    "totals": _nest("the limit is 1,048,576", "reduce(x[i, j, k], k)", "tile={'i': 4096, 'j': 4096, 'k': 1}"),
    "registers": _own("at most 252 registers", "sum(x * r)", "x: S, r=register('r', S[65536])"),
    "register": _own("at most 64 bits", "x * r", "x: S, r=register('r', Signed(65))"),
    "address": PastLimit("equal to 64", "generate gemm -o out -p address_bits=65"),
    "DMA": PastLimit("16777215", "model farrow -p dma=true --set tokens=16777216"),
    "name": PastLimit("at most 64 characters", f"generate gemm -o out --name {'a' * 65}"),
    "stream job": PastLimit(
        "may have 268,435,456",
        "model own.py --in x=x.csv",
        _graph("", "repeat(x, 2**20)").files | {"x.csv": "1\n" * 257},
    ),
    "memory job": PastLimit("may use 1,073,741,824", "model gemm --set m=65535 --set k=65535"),
    "stall": PastLimit("from 0 to 0.99", "sim gemm --stall 1"),
    "latency": PastLimit("from 0 to 100000", "sim gemm --mem-latency 100001"),
    "system": PastLimit("48 MiB for data", "soc gemm --set m=2048 --set n=2048 --set k=2048"),
    "sweep": PastLimit("at most 4,096", f"explore gemm -o out {_sweep('macs', 65)} {_sweep('tile', 64)}"),
    "text file": PastLimit("at most 134,217,728", "model gemm --in a=a.csv", {"a.csv": (128 << 20) + 1}),
    "data file": PastLimit("at most 2,147,483,648", "model gemm --in a=a.npy", {"a.npy": (2 << 30) + 1}),
    "picture": PastLimit("178956970", "model color_detect --in x=x.png", {"x.png": _png_header(20_000)}),
}
