"""A user's NumPyro model."""
