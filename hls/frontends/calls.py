"""What a kernel does when it is called on streams: it adds a node."""

from collections.abc import Iterator, Mapping, Sequence

from tilewright.errors import CompileError
from tilewright.hls.graph import Stream
from tilewright.hls.kernel import Kernel
from tilewright.hls.nodes.kernel import KernelNode
from tilewright.hls.nodes.pad import PadNode


class Results(dict[str, Stream]):
    """A kernel's output streams by name. Unpacking gives the streams, so `low, high = split(x)` works."""

    def __iter__(self) -> Iterator[Stream]:  # type: ignore[override]
        return iter(self.values())


def call_kernel(kernel: Kernel, args: Sequence[object], kwargs: Mapping[str, object]) -> Stream | Results:
    try:
        bound = kernel.signature.bind(*args, **kwargs)
    except TypeError as error:
        raise CompileError(f"Kernel {kernel.name} cannot take these arguments: {error}.") from None
    bound.apply_defaults()
    arguments = dict(bound.arguments)
    if flush := kernel.packets.flush:
        arguments |= {
            name: PadNode(v, flush).outputs[0] for name, v in arguments.items() if isinstance(v, Stream)
        }
    return results_of(KernelNode(kernel, arguments))


def results_of(node: KernelNode) -> Stream | Results:
    """Its output stream, or several in the form in which the kernel returns them."""
    return node.outputs[0] if node.results == ["y"] else Results(zip(node.results, node.outputs, strict=True))


Stream.apply_kernel = lambda stream, *call: call_kernel(*call)
