# @package _global_
schema: harness.families.syntopy.schema:SyntopyCell

model:
  family: harness.families.syntopy.family:assemble
  latent: integrated        # or noncentered, centered
  pair_effect: false
  species_effect: null      # null: wherever the species are known; sigma_species is Exponential(1), its truth 0

design:
  num_pairs: 100
  num_species: null         # the pairs are drawn among so many; null: pairs share none
  detection: 1.0            # the chance that a presence is recorded
  routes_mean: 100          # N is negative binomial
  routes_size: 2
  rate_alpha: 1             # a species' share of the routes is beta
  rate_beta: 2
  predictor_sd: 1           # of res_div, hab_pref and prod
  sympatry_alpha: 2         # sympatry is beta, then standardised
  sympatry_beta: 3
  stops: 50                 # on each shared route
  local_concentration: 5    # a local rate is Beta(c r, c (1 - r)), clipped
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
  beta: {dist: Normal, mu: 0, sigma: 3}
  sigma_route: {dist: Exponential, lam: 1}
  sigma_pair: {dist: Exponential, lam: 1}
