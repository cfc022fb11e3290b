"""How a community with covariates is sampled."""
