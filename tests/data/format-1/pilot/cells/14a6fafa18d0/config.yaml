schema: harness.occupancy.schema:OccupancyCell
mode: recovery
seed: 0
replicates: 3
model:
  name: occupancy_augmented
  family: harness.occupancy.family:Occupancy
  latent: integrated
  M: 20
  detected_only: false
engine:
  name: auto
  sampler: harness.engines.auto:Auto
  target_ess: 400
  pilot_ess: 100
  chains: 2
  tune: 400
  draws: null
  target_accept: 0.85
  retries: 3
  timeout: 600.0
design:
  sites: null
  visits: null
  community: normal
  tail_degrees: 4.0
  skewness: -1.5
  min_detected: null
truth: {}
priors:
  mu_detection:
    dist: Normal
    mu: 0.0
    sigma: 2.0
  mu_occurrence:
    dist: Normal
    mu: 0.0
    sigma: 2.0
  sd_detection:
    dist: Exponential
    lam: 1.0
  sd_occurrence:
    dist: Exponential
    lam: 1.0
  rho:
    dist: LKJCorr
    eta: 2.0
  omega:
    dist: Beta
    alpha: 0.001
    beta: 1.0
data:
  path: birds.csv
  visits: 3
  visit_columns: null
  columns:
    species: null
    site: null
    visit: null
    detected: null
