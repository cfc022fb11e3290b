description: What does a community that is not normal do to the richness estimate?
headline: {measure: [bias, coverage_89]}
model: occupancy_augmented
replicates: 400
grid:
  design.community: [normal, heavy_tailed, skewed]
