description: Does the route model recover the betas better than least squares on each pair's log odds ratio?
headline: {measure: [rmse, coverage_89]}
model: syntopy_route
replicates: 1000
grid:
  design.num_pairs: [30, 100, 300]
  estimator:
    route_model: {}
    least_squares: {model.fitter: "harness.families.syntopy.estimators:least_squares"}
