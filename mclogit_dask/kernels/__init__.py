"""Arithmetic on row blocks and score tiles: NumPy, BLAS and Numba only."""
