"""Measures, ranks and tests, in plain NumPy, SciPy and pandas."""
