"""Memory-bound kernels at the hardware's limit, for NumPy and CuPy arrays."""
