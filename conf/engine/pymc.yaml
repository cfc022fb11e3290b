name: pymc
sampler: harness.engines.plain_pymc:PlainPymc
