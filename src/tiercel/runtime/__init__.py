"""The running program: its options, device, memory and compiled kernels."""
