"""Pure JAX on arrays. Everything here works under `jit` and `vmap`, and knows no files or plots.

Points are (row, column) and maps are (orientation, row, column).
"""
