"""Plain Amaranth blocks. `tilewright.hdl.streams` states the handshake that they all keep."""
