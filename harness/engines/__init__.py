"""PyMC model and data in, draws and diagnostics out."""
