"""Runs a PyTensor graph as a list of vector instructions, specialised to one dataset.

PyTensor's own Numba loops call libm once per element, and take many seconds to compile for each model.
Here one interpreter, compiled once, serves all models, and whatever depends on the data alone is done beforehand.
"""
