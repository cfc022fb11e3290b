description: Are the syntopy models and their engine calibrated?
mode: sbc
replicates: 1000
grid:
  model: [syntopy_route, syntopy_stop, syntopy_joint]
  design.num_pairs: [5, 100]
