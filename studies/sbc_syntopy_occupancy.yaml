description: Is the syntopy model of repeat visits calibrated?
mode: sbc
replicates: 2000
model: syntopy_occupancy
grid:
  size:
    tiny: {design.num_pairs: 5, design.routes_mean: 10, design.visits: 2}
    usual: {design.num_pairs: 100, design.routes_mean: 100, design.visits: 3}
