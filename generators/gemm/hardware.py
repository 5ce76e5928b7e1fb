"""The GEMM's three processes, made of the general memory nodes.

A tile of A stays in its PLM while narrow panels of B pass by it. Computing starts as soon as the first panel
and the first row of A are in, and each row of a panel of C leaves as soon as it is complete.
"""

import functools
from typing import Any

from tilewright.generators.gemm.parameters import Parameters, plan
from tilewright.generators.gemm.reference import float_matmul, matmul
from tilewright.generators.gemm.software import SOFTWARE, stratus_binding
from tilewright.hls import (
    Axis,
    Design,
    Float32,
    Platform,
    Register,
    Signed,
    buffer,
    cast,
    kernel,
    load,
    memory_design,
    reduce,
    store,
    tensor,
)
from tilewright.hls.kernel import Array, Token
from tilewright.hls.kernel.lane_tree import across_lanes

INT32 = Signed(32)


@kernel(shared=True)
def dot(row: Array, column: Array) -> Token:
    if row[0].type.is_float:
        return across_lanes(row * column, "sum")
    return cast(row @ column, INT32, overflow="wrap")


@kernel
def mac_array(row: Array, columns: Array) -> list[Token]:
    if row[0].type.is_float:
        row, columns = cast(row, Float32), cast(columns, Float32)
    return [dot(row, column) for column in columns]


def build(p: Parameters, platform: Platform) -> Design:
    sizes = [
        Register("m", 1, p.max_size, doc="Rows of A and of C"),
        Register("n", 1, p.max_size, doc="Columns of B and of C"),
        Register("k", 1, p.max_size, doc="Columns of A, and rows of B"),
    ]
    transposed = Register("b_transposed", 0, 1, doc="1 if B lies in memory as (N, K)")
    m, n, k = (Axis(size.name, size) for size in sizes)
    a = tensor("a", p.element, (m.size, k.size), platform)
    b = tensor("b", p.element, (k.size, n.size), platform, transposed=transposed)
    c = tensor("c", Float32 if p.element.is_float else INT32, (m.size, n.size), platform)

    shape = plan(p)
    m_tile, n_tile, k_tile, panel = (
        m.by(shape.tile_m),
        n.by(shape.tile_n),
        k.by(shape.tile_k),
        n.by(shape.panel),
    )
    tiles = [m_tile, n_tile, k_tile]
    steps = [m.by(1), n.by(shape.columns), k.by(shape.depth)]
    plm: dict[str, Any] = {"slots": 1, "early": False} if p.naive else {}

    # Load: a tile of A, and the panels of B that go with it.
    a_tiles = load(a, (m, k), per=tiles, lanes=shape.a_lanes)
    b_panels = load(b, (k, n), per=[*tiles, panel], lanes=shape.b_lanes)
    rows = buffer(a_tiles, per=tiles, read=[panel, *steps], lanes=[k], name="plm_a", **plm)
    columns = buffer(b_panels, per=[*tiles, panel], read=steps, lanes=[n, k], name="plm_b", **plm)

    # Compute: partial sums stay on chip until the last tile along K.
    sums = reduce(mac_array(rows, columns), k, into=c.type)

    # Store: a panel of C, in bus words.
    c_rows = buffer(
        sums, per=[m_tile, n_tile, panel], read=[m.by(1), n.by(shape.c_lanes)], lanes=[n], name="plm_c", **plm
    )

    product = (
        functools.partial(float_matmul, depth=shape.depth, tile=shape.tile_k)
        if p.element.is_float
        else matmul
    )
    design = memory_design(
        "gemm",
        store(c, (m, n), c_rows),
        platform,
        bus=p.bus,
        example=dict.fromkeys("mnk", min(64, p.max_size)),
        registers=[*sizes, transposed, a.address, b.address, c.address],
        reference=lambda job: {"c": product(job.inputs["a"], job.inputs["b"])},
        macs=p.macs,
        work=m.size * n.size * k.size,
        serial=p.naive,
        software=None if p.element.is_float else SOFTWARE,
    )
    design.bindings = {"esp": stratus_binding(sizes[0], sizes[1], sizes[2], a.element_bytes)}
    return design
