"""The asv suite: one module for each family of kernels."""
