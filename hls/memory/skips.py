"""FIFO depths for the skip paths of a loop nest.

A stream that forks and meets itself again is measured in pixels: iterations of the loops for which its own
buffer has a slot. Each node holds a path back by so many pixels, and the quicker path waits the difference.
"""

from tilewright.errors import CompileError
from tilewright.hls.dataflow.graph import Edge, Graph, Node
from tilewright.hls.memory.buffer import Buffer
from tilewright.hls.memory.patches import Patches
from tilewright.hls.memory.rates import EveryOther


def size_skips(graph: Graph) -> dict[Edge, int]:
    depths = {}
    for stream, edges in graph.readers.items():
        if len(edges) == 1:
            continue
        origin = stream.node
        paths = [_path(graph, edge) for edge in edges]
        meeting = next((node for node in paths[0] if all(node in path for path in paths)), None)
        if not isinstance(origin, Buffer) or meeting is None:
            raise CompileError(
                f"The output of {origin.name} is used twice. In a loop nest, only a buffer's can be."
            )
        tokens = origin.nest.most(range(origin.outer, len(origin.nest.loops)))
        paths = [path[: path.index(meeting)] for path in paths]
        lags = [_lag(path, origin, tokens) for path in paths]
        for edge, path, lag in zip(edges, paths, lags, strict=True):
            if lag < max(lags):
                # What is dropped need not wait.
                waits = (
                    graph.readers[path[0].outputs[0]][0] if path and isinstance(path[0], EveryOther) else edge
                )
                depths[waits] = (max(lags) - lag + 1) * tokens + 1
    return depths


def _path(graph: Graph, edge: Edge) -> list[Node]:
    path = [edge.consumer]
    while path[-1].outputs:
        path.append(graph.readers[path[-1].outputs[0]][0].consumer)
    return path


def _lag(path: list[Node], origin: Buffer, tokens: int) -> int:
    """Pixels held in `path` at full rate and the largest size. Each takes at least `tokens` cycles."""
    pixels = -(-sum(node.latency for node in path) // tokens)
    for node in path:
        if isinstance(node, Patches):
            down, across = node.slides
            rows, columns = (slide.size.high - 1 - slide.before.low for slide in node.slides)
            pixels += (
                -(-rows // down.stride.low) * node.pixels[1].size.high + -(-columns // across.stride.low) + 2
            )
        elif isinstance(node, Buffer):
            if node.outer < origin.outer:
                raise CompileError(
                    f"Buffer {node.name} lies beside a skip path, so it needs slots as small as those of {origin.name}."
                )
            pixels += node.slots
    return pixels
