schema: harness.own.schema:OwnCell
mode: sbc
seed: 0
replicates: 3
model:
  name: own
  family: harness.own.family:Own
  function: mine.py:model
  args: {}
  simulator: null
  quantities: mine.py:odds
  keep: null
  pilot: false
  ranked_elements: 32
engine:
  name: auto
  sampler: harness.engines.auto:Auto
  target_ess: 400
  pilot_ess: 10000
  chains: 2
  tune: 400
  draws: null
  target_accept: 0.85
  retries: 3
  timeout: 600.0
design: {}
truth: {}
priors: {}
data:
  path: null
