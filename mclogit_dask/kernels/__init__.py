"""Arithmetic on row blocks and score tiles: NumPy, BLAS and Numba only.

Two habits recur in the hot loops. Positions are cast to unsigned types (`np.uintp`, `np.uint32`), which spares Numba's
test for a negative index. And a filter writes every item but advances by `n += condition`, which spares a branch.
"""
