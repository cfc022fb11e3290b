schema: harness.syntopy.schema:SyntopyCell
mode: recovery
seed: 0
replicates: 3
model:
  name: syntopy_route
  family: harness.syntopy.family:Syntopy
  scale: route
  pair_effect: false
  latent: integrated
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
design:
  num_pairs: 100
  detection: 1.0
  routes_mean: 100.0
  routes_size: 2.0
  rate_alpha: 1.0
  rate_beta: 2.0
  predictor_sd: 1.0
  sympatry_alpha: 2.0
  sympatry_beta: 3.0
  stops: 50
  local_concentration: 5.0
  local_rate_min: 0.01
  local_rate_max: 0.99
  min_margin: 1
truth:
  beta_0: 0.5
  beta_res_div: -0.7
  beta_hab_pref: 0.6
  beta_prod: 0.3
  beta_sympatry: 0.8
  sigma_route: 0.0
  sigma_pair: 0.0
priors:
  beta:
    dist: Normal
    mu: 0.0
    sigma: 3.0
  sigma_route:
    dist: Exponential
    lam: 1.0
  sigma_pair:
    dist: Exponential
    lam: 1.0
data:
  path: null
  stops_path: null
  layout: pairs
  predictors: null
  columns:
    k: k
    m1: m1
    m2: m2
    N: N
    k_stops: k_stops
    m1_stops: m1_stops
    m2_stops: m2_stops
    S_total: S_total
    species: null
