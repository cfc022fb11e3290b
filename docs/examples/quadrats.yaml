description: Which interval for a plant's density can be trusted when the plants are clumped?
model.simulator: quadrats.py:simulate
truth.density: 4
replicates: 2000
headline: {measure: [coverage_89, width_89]}
grid:
  model.fitter: [quadrats.py:poisson, quadrats.py:student]
  design.clumping: [0.1, 0.5, 1]
