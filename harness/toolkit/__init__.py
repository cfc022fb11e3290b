"""Parts that any family or engine can build on."""
