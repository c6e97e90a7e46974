"""What makes scoring fast: products, fused kernels and the best-k selection."""
