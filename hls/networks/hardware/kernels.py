"""The engine's arithmetic, which the kernel compiler pipelines for the target and the clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from amaranth.hdl import Module, Signal, ValueLike
from amaranth.lib import data, wiring
from amaranth.utils import exact_log2

from tilewright.hls.kernel import (
    Array,
    Kernel,
    Pipeline,
    Static,
    Value,
    cast,
    compile_kernel,
    kernel,
    maximum,
    minimum,
    select,
)
from tilewright.hls.networks.engine import LEAST_SHIFT, ROWS, Engine
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.symbolic import SignalLike
from tilewright.hls.values.types import Signed, Type, Unsigned

BYTE, FLAG = Signed(8), Unsigned(1)


@kernel
def locate(
    down: Value, across: Value, base: Value, extent: Value, row_bytes: Value, lanes: int
) -> dict[str, Value]:
    """A tap's address, and the range of its bytes that are not padding. A negative `down` wraps to a huge number."""
    count = Unsigned(exact_log2(lanes) + 1)
    return {
        "address": cast(base + down + across, base.type),
        "first": cast(-across, count, overflow="saturate"),
        "end": select(down < extent, cast(row_bytes - across, count, overflow="saturate"), 0),
    }


@kernel
def align(banks: Sequence[Value], offset: Value, first: Value, end: Value, fill: Value) -> list[Value]:
    """Rotates what the RAM gave, and pads it."""
    banks = list(banks)
    for bit in range(exact_log2(len(banks))):
        turned = banks[1 << bit :] + banks[: 1 << bit]
        banks = [select(offset.bits(bit, bit + 1), a, b) for a, b in zip(turned, banks, strict=True)]
    return [select((first <= n) & (end > n), byte, fill) for n, byte in enumerate(banks)]


@kernel(shared=True)
def multiply_row(values: Array, weights: Array) -> SignalLike:
    return values * weights


@kernel
def multiply(low: Array, high: Array, weights: Array) -> list[Array]:
    """The first two rows are the lanes, so the second has values of its own."""
    return [multiply_row(high if n == 1 else low, row) for n, row in enumerate(weights)]


@kernel(shared=True)
def add_row(products: Array) -> SignalLike:
    return sum(products)


@kernel
def add_up(products: Array) -> list[Value]:
    return [add_row(row) for row in products]


@kernel
def requantise(
    total: Value,
    entry: Value,
    multiplier: Value,
    code: Value,
    looks_up: Value,
    zero: Value,
    low: Value,
    high: Value,
) -> Value:
    """A nudge away from zero makes one rounding equal to TFLite's two. `code` is `Scale.code`."""
    value = select(looks_up, cast(entry + cast(total >> 8, Signed(10)) * 2**19, Signed(32)), total)
    nudge = select(code.bits(6, 7), select(value < 0, -1, 1), 0) * 2**30
    product = cast(value * multiplier + nudge >> LEAST_SHIFT - 1, Signed(64 - LEAST_SHIFT))
    halves = cast(product >> code.bits(0, 6), Signed(10), overflow="saturate")
    return cast(minimum(maximum(cast(halves + 1 >> 1, Signed(10)) + zero, low), high), BYTE)


@dataclass(frozen=True)
class Kernels:
    locate: Pipeline
    align: Pipeline
    multiply: Pipeline
    add_up: Pipeline
    requantise: Pipeline

    @classmethod
    @lru_cache(maxsize=8)
    def of(cls, engine: Engine, platform: Platform) -> "Kernels":
        def compiled(function: Kernel, copies: int = 1, /, **arguments: Type | Static | int) -> Pipeline:
            margin = platform.margin(function.name)
            return compile_kernel(
                function.trace(arguments), platform, lanes=copies, multipliers="dsp", margin=margin
            )

        lanes, terms, place, byte = engine.lanes, engine.terms, Unsigned(engine.place_bits), Static(BYTE)
        count, offset = Unsigned(exact_log2(lanes) + 1), Unsigned(exact_log2(lanes))
        sizes = {
            "base": Static(Unsigned(engine.address_bits)),
            "extent": Static(place),
            "row_bytes": Static(place),
        }
        sums = {"total": Signed(32), "entry": Signed(32), "multiplier": Unsigned(31), "code": Unsigned(7)}
        limits = {"looks_up": Static(FLAG), "zero": byte, "low": byte, "high": byte}
        return cls(
            compiled(locate, down=place, across=Signed(engine.place_bits), lanes=lanes, **sizes),
            compiled(align, banks=BYTE[lanes], offset=offset, first=count, end=count, fill=byte),
            compiled(multiply, low=BYTE[terms], high=BYTE[terms], weights=BYTE[ROWS, terms]),
            compiled(add_up, products=Signed(16)[ROWS, terms]),
            compiled(requantise, engine.finishers, **sums, **limits),
        )


def run(m: Module, pipeline: Pipeline, record: data.View, **inputs: ValueLike) -> wiring.PureInterface:
    """Adds a kernel that never stalls, and gives its outputs. Its static inputs are the record's fields."""
    m.submodules[pipeline.traced.name] = datapath = pipeline.datapath()
    m.d.comb += [getattr(datapath.i, name).eq(value) for name, value in inputs.items()]
    m.d.comb += [getattr(datapath.statics, name).eq(record[name]) for name in pipeline.traced.statics]
    return datapath.o


def delayed(m: Module, value: ValueLike, cycles: int, name: str, *, reset: bool = False) -> ValueLike:
    for stage in range(cycles):
        register = Signal(value.shape(), name=f"{name}{stage + 1}", reset_less=not reset)
        m.d.sync += register.eq(value)
        value = register
    return value
