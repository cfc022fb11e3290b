"""Replicates, the workers that run them, and the store that keeps them."""
