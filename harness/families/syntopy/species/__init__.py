"""The route model with an effect for each species."""
