name: nuts
sampler: harness.fitters.pymc.nuts:Nuts
