name: auto
sampler: harness.engines.auto:Auto
