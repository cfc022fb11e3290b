description: What does a community that is not normal do to the richness estimate?
model: occupancy_augmented
replicates: 400
grid:
  design.community: [normal, heavy_tailed, skewed]
