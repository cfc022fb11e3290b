# @package _global_
schema: harness.families.occupancy.schema:OccupancyCell

model:
  name: occupancy_single
  family: harness.families.occupancy.family:assemble
  occurrence: null      # a formula in site covariates, such as "elevation + I(elevation**2)"
  detection: null       # a formula in site and visit covariates

design:
  sites: 100
  visits: 4             # or a list, repeated over the sites
  min_detected: null    # 1 redraws datasets in which the species was never detected
  covariates: {}        # by name: per, and dist, share or levels, and correlation; by default standard normal
  uneven_detection: null  # the sd of an effect on logit p for each species and site
  false_positives: null   # the chance per visit of recording an absent species
  turnover: null          # the chance that a site's state is redrawn between visits

truth:                  # on the logit scale; a slope, such as occurrence_elevation, is 0 unless it is given
  occurrence: 0.4
  detection: -0.4

priors:                 # a slope has its intercept's unless it is given
  occurrence: {dist: Normal, mu: 0, sigma: 2}
  detection: {dist: Normal, mu: 0, sigma: 2}
