"""The operators of networks. Each file has a family's layers, and for each, in this order:

- how it is read from a file, as `reads_tflite` and `reads_onnx` list it;
- its `meaning` in NumPy, which uses nothing of the compiler's;
- how the engine runs it: `expand` into simpler layers, `lower` into works, and where it can, `tabulate` and `fuse`.

Importing this package registers them all.
"""

from tilewright.hls.networks.operators import (  # noqa: F401
    elementwise,
    joins,
    lstm,
    matmul,
    moves,
    normalisation,
    pools,
    products,
    reductions,
    resize,
    softmax,
    tables,
    variables,
    wide,
)
