# @package _global_
# Chosen by setting model.function.
defaults:
  - override /engine: nuts

schema: harness.families.own.schema:OwnCell

model:
  name: own
  family: harness.families.own.family:assemble
  function: null        # file.py:name, returning a PyMC model; design.* and model.args.* are its arguments
  args: {}
  simulator: null       # (parameters, rng, **design) -> {observed variable or pm.Data name: values}
  quantities: null      # (parameters, data) -> {name: value}
  keep: null            # (data) -> bool
  pilot: false          # in recovery, draw truths from the posterior of the model's own data
  ranked_elements: 32   # of each vector, in calibration; and of each with a fixed truth
