"""A user's own model: in PyMC, Bambi or NumPyro, or as plain functions."""
