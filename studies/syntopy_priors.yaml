description: Does the width of the prior on the betas matter?
headline: {measure: [rmse, coverage_89], axis: priors.beta.sigma}
model: syntopy_route
replicates: 1000
grid:
  priors.beta.sigma: [3, 0.3, 1, 10]
  design.num_pairs: [10, 30, 100]
