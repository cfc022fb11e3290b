# @package _global_
# Chosen by setting model.function, or model.simulator and model.fitter.
schema: harness.families.own.schema:OwnCell

model:
  name: own
  family: harness.families.own.family:assemble
  function: null        # file.py:name, giving a PyMC, Bambi or NumPyro model; design.* and model.args.* are its arguments
  args: {}
  prior: null           # (rng) -> {parameter: value}
  simulator: null       # (parameters, rng) -> {name: data}, or a Stan program
  fitter: null          # (data, rng) -> {parameter: draws or estimate}, or a Stan program
  quantities: null      # (parameters, data) -> {name: value}
  keep: null            # (data) -> bool
  pilot: false          # in recovery, draw truths from the posterior of the model's own data
  ranked_elements: 32   # of each vector, in calibration; and of each with a fixed truth
