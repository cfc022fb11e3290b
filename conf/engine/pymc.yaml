name: pymc
sampler: harness.fitters.pymc.plain_pymc:PlainPymc
