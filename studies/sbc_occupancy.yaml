description: Are the occupancy models and their engine calibrated?
mode: sbc
replicates: 1000
grid:
  model: [occupancy_known, occupancy_augmented]
