name: auto
sampler: harness.fitters.pymc.auto:Auto
