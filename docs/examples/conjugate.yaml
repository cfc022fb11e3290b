model:
  prior: conjugate.py:prior
  simulator: conjugate.py:simulate
  fitter: conjugate.py:fit
mode: sbc
replicates: 1000
