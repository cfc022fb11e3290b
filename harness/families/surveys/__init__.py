"""Survey files, as ecologists keep them."""
