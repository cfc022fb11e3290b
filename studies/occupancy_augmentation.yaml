description: Is M large enough for a community of 138 species?
headline: {measure: bias}
model: occupancy_augmented
replicates: 400
grid:
  model.M: [130, 175, 250, 500]
