"""The cocotb benches. `python -m bitface.sim` runs them."""
