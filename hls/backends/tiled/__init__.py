"""The back end for regular nests: maps round a reduction, which read memory at affine subscripts.

`sizes` chooses a nest's blocks, tiles and panels, and has `transforms.tile` apply them. `processes` turns the tiled
loops into loads, buffers, reductions and stores, round the `kernels`. Both read the form through `nest`.
"""
