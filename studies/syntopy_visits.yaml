description: When does it pay to correct for missed presences?
headline: {quantities: [beta_sympatry], measure: rmse}
replicates: 200
simulate_with.model: syntopy_occupancy
design.num_pairs: 60
grid:
  model: [syntopy_occupancy, syntopy_route]
  design.visits: [2, 4]
  design.detection: [0.2, 0.4, 0.6, 0.8]
