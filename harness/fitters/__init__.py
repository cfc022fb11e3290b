"""Ways to fit a dataset. They know nothing of any one model."""
