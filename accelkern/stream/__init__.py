"""BabelStream-style kernels."""
