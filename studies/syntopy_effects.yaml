description: What is the power to find each slope, from no effect to a strong one?
headline: {measure: power}
model: syntopy_route
replicates: 1000
truth:
  beta_res_div: ${truth.beta_prod}
  beta_hab_pref: ${truth.beta_prod}
  beta_sympatry: ${truth.beta_prod}
grid:
  truth.beta_prod: [0, 0.05, 0.1, 0.2, 0.4, 0.8]
  design.num_pairs: [30, 100, 300]
