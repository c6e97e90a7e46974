"""Tensor arithmetic that knows nothing of faces: products, kernels, selection, moments and regression."""
