# @package _global_
schema: harness.families.occupancy.schema:OccupancyCell

model:
  family: harness.families.occupancy.family:assemble
  latent: integrated    # or noncentered, centered
  occurrence: null      # a formula in site covariates, such as "elevation + I(elevation**2)"
  detection: null       # a formula in site and visit covariates

design:
  sites: 50
  visits: 11            # or a list, repeated over the sites
  community: normal     # or heavy_tailed, skewed
  tail_degrees: 4       # of the heavy-tailed community's t distribution
  skewness: -1.5        # of the skewed community's logit occurrence
  min_detected: null    # redraw datasets with fewer species; null: 1 in SBC of the augmented model, else 0
  covariates: {}        # by name: per, and dist, share or levels, and correlation; by default standard normal
  uneven_detection: null  # the sd of an effect on logit p for each species and site
  false_positives: null   # the chance per visit of recording an absent species
  turnover: null          # the chance that a site's state is redrawn between visits

truth:
  richness: 138         # set truth.omega instead to draw it from Binomial(model.M, omega)
  mu_detection: -2.0
  mu_occurrence: -2.04
  sd_detection: 1.12
  sd_occurrence: 2.25
  rho: 0.54

priors:                 # a slope, such as mu_occurrence_elevation, has its intercept's unless it is given
  mu_detection: {dist: Normal, mu: 0, sigma: 2}
  mu_occurrence: {dist: Normal, mu: 0, sigma: 2}
  sd_detection: {dist: Exponential, lam: 1}
  sd_occurrence: {dist: Exponential, lam: 1}
  rho: {dist: LKJCorr, eta: 2}
  omega: {dist: Beta, alpha: 0.001, beta: 1}
