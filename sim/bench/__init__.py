"""What runs inside the simulator: the cocotb test, and the Verilog models that it steers."""
