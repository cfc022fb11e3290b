"""A user's PyMC or Bambi model."""
