description: How many sites and species does it take to show that a treatment changes a community?
headline: {quantities: [mu_occurrence_treated], measure: power}
model: occupancy_known
model.occurrence: treated
design: {visits: 3, covariates: {treated: {share: 0.5}}}
truth:
  mu_occurrence: -0.5
  sd_occurrence: 1
  mu_detection: -0.5
  sd_detection: 0.7
  mu_occurrence_treated: 0.8
  sd_occurrence_treated: 0.5
replicates: 100
grid:
  truth.richness: [10, 20]
  design.sites: [20, 80]
