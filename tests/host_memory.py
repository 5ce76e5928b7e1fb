"""Buffers with physical addresses, as a Python driver takes them from PYNQ."""

import numpy as np


class Buffer(np.ndarray):
    flush = invalidate = lambda self: None


class HostMemory(dict):
    """The buffers that `allocate` gave, by address."""

    def allocate(self, size, dtype):
        buffer = np.zeros(size, dtype).view(Buffer)
        buffer.physical_address = (len(self) + 1) << 20
        return self.setdefault(buffer.physical_address, buffer)
