"""Limits on a run, and why one that meets the process's own fails."""

import re
import resource

_OUT_OF_MEMORY = re.compile(
    r"mmap failed|cannot allocate memory|bad_alloc|MemoryError|out ?of ?memory|failed to map", re.I
)
MAX_CYCLES = 20_000_000
"""How long a procedure may run, by default."""
WASM_GIGABYTES = 10
"""The address space that the WebAssembly build of nextpnr needs."""


def address_space_advice(printed: str) -> str | None:
    """The cause and the way round, if a program that `printed` this and failed ran into `ulimit -v`."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY or not _OUT_OF_MEMORY.search(printed):
        return None
    return (
        f"it ran out of address space, which `ulimit -v` limits to {limit / 2**30:.1f} GB. WebAssembly programs "
        f"reserve up to {WASM_GIGABYTES} GB of it, and use little. Run `ulimit -v unlimited` or "
        f"`ulimit -v {WASM_GIGABYTES << 20}` first; on a cluster, ask for that much virtual memory, or limit "
        "resident memory instead. A native nextpnr needs less."
    )
