description: Can the stop model measure the variation between routes?
headline: {quantities: [sigma_route], measure: [bias, coverage_89]}
model: syntopy_stop
replicates: 400
grid:
  truth.sigma_route: [0, 0.1, 0.25, 0.5, 1]
