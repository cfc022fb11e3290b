defaults:
  - _self_
  - backend: local
  - engine: auto
  - model: syntopy_route

description: ""
mode: recovery      # recovery, sbc or posterior_sbc
replicates: 400
seed: 0
level: 0.01         # of the calibration verdict, family-wise over the study
n_jobs: -1          # -1: a worker per core
output: null        # a folder; by default under outputs/
dry_run: false

headline:           # what a recovery study's first finding and figure are about; null: the model's usual choice
  quantities: null  # names, in which * matches anything
  called: null      # one name for them all, under which they are averaged
  measure: null     # one or a list; rmse unless given
  axis: null        # the swept key to follow

engine:
  target_ess: 400   # effective draws for every parameter
  pilot_ess: 10000  # the same, for the fit to a pilot dataset that truths are drawn from
  timeout: 600      # seconds per replicate, compiling aside

design: {}
truth: {}
priors: {}
data:
  path: null
