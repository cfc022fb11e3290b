# @package _global_
defaults:
  - /family: syntopy
  - _self_

schema: harness.families.syntopy.occupancy.schema:VisitsCell

model:
  name: syntopy_occupancy
  family: harness.families.syntopy.occupancy.family:assemble
  scale: route

engine:
  pilot_ess: 2000           # each draw holds four numbers for every pair

design:
  visits: 3
  sites: null               # of every pair; null: negative binomial, with routes_mean and routes_size
  detection: null           # per visit, for every species; null: each has its own, which is beta
  detection_alpha: 2
  detection_beta: 2

priors:
  rate: {dist: Beta, alpha: 1, beta: 2}
  detection: {dist: Beta, alpha: 2, beta: 2}
