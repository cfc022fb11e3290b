name: nuts
sampler: harness.engines.nuts:Nuts
