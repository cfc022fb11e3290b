description: How often is a beta_0 of zero taken for an effect, when pairs share species?
headline: {quantities: [beta_0], measure: power}
replicates: 400
model: syntopy_route
model.pair_effect: true
design.num_pairs: 116
truth: {beta_0: 0, sigma_species: 0.4}
grid:
  model.species_effect: [false, true]
  design.num_species: [20, 58, 232]
