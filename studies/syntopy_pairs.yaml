description: How many pairs recover the betas, from routes and from stops?
replicates: 400
grid:
  model: [syntopy_route, syntopy_stop]
  design.num_pairs: [30, 100, 300]
