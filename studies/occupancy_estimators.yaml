description: Does the augmented model estimate richness better than Chao2 or the jackknife?
headline: {measure: [rmse, coverage_89]}
model: occupancy_augmented
replicates: 400
grid:
  design.sites: [25, 50, 100]
  estimator:
    augmented: {}
    chao2: {model.fitter: "harness.families.occupancy.estimators:chao2"}
    jackknife: {model.fitter: "harness.families.occupancy.estimators:jackknife"}
