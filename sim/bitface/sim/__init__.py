"""The accelerator under Verilator: the simulated board, and the cocotb benches."""
