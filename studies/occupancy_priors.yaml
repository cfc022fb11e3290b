description: Do the priors on omega and on the community change the richness estimate?
headline: {measure: bias, axis: community_priors}
model: occupancy_augmented
replicates: 400
grid:
  omega_prior:
    scale: {priors.omega: {dist: Beta, alpha: 0.001, beta: 1}}
    uniform: {priors.omega: {dist: Beta, alpha: 1, beta: 1}}
  community_priors:
    default: {}
    tight:
      priors.mu_detection.sigma: 0.5
      priors.mu_occurrence.sigma: 0.5
      priors.sd_detection.lam: 4
      priors.sd_occurrence.lam: 4
    wide:
      priors.mu_detection.sigma: 10
      priors.mu_occurrence.sigma: 10
      priors.sd_detection.lam: 0.2
      priors.sd_occurrence.lam: 0.2
