"""Accelerators that work from memory to memory: loop nests of loads, buffers, kernels and stores."""
