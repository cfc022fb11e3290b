description: How much do missed presences shrink the betas?
headline: {quantities: [beta_sympatry], measure: bias}
replicates: 400
grid:
  model: [syntopy_route, syntopy_stop]
  design.detection: [0.5, 0.7, 0.9, 1.0]
