"""A family made from any PyMC model."""
