description: Is the route model with species effects calibrated?
mode: sbc
replicates: 2000
model: syntopy_route
model.pair_effect: true
grid:
  size:
    tiny: {design.num_pairs: 5, design.num_species: 4}
    usual: {design.num_pairs: 100, design.num_species: 50}
