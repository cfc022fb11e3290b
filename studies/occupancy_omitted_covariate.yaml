description: What does leaving out a detection covariate do to a habitat effect?
headline: {quantities: [occurrence_forest], measure: [bias, coverage_89]}
model: occupancy_single
model.occurrence: forest
simulate_with: {model.occurrence: forest, model.detection: wind}
design: {sites: 200, visits: 3}
truth: {occurrence_forest: 0.5, detection_wind: -1}
replicates: 1000
grid:
  design.covariates.wind.correlation.forest: [0, -0.3, -0.6]
  model.detection: [wind, "1"]
