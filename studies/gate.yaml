description: Calibration and recovery of both families, for CI.
baseline: gate.baseline.json
false_alarm_rate: 0.001
# Each check is a study, or overrides, or both. Small designs are where a wrong prior or Jacobian shows.
checks:
  route: {mode: sbc, model: syntopy_route, replicates: 6000}
  route_small: {mode: sbc, model: syntopy_route, design.num_pairs: 5, replicates: 300}
  pair_effect_small:
    mode: sbc
    model: syntopy_route
    model.pair_effect: true
    priors.sigma_pair: {dist: Gamma, alpha: 2, beta: 2}
    design.num_pairs: 5
    replicates: 400
  species_small: {mode: sbc, model.pair_effect: true, design.num_pairs: 5, design.num_species: 4, replicates: 200}
  visits_small: {mode: sbc, model: syntopy_occupancy, design.num_pairs: 5, design.routes_mean: 20, replicates: 200}
  stop_small: {mode: sbc, model: syntopy_stop, design.num_pairs: 5, replicates: 400}
  joint_small: {mode: sbc, model: syntopy_joint, design.num_pairs: 5, replicates: 400}
  known_small: {mode: sbc, model: occupancy_known, design.sites: 10, design.visits: 3, truth.richness: 30, replicates: 200}
  augmented_small: {mode: sbc, model: occupancy_augmented, design.sites: 10, design.visits: 3, model.M: 30, replicates: 200}
  single_covariates:
    {mode: sbc, model: occupancy_single, model.occurrence: x + z, model.detection: w, design.sites: 20, replicates: 600}
  known_covariates:
    mode: sbc
    model: {name: occupancy_known, occurrence: x + z, detection: w}
    design: {sites: 10, visits: 3}
    truth.richness: 3
    engine.target_ess: 200
    replicates: 50
  augmented_covariates:
    mode: sbc
    model: {name: occupancy_augmented, detection: w, M: 5}
    design: {sites: 10, visits: 3}
    engine.target_ess: 200
    replicates: 50
  route_recovery: {model: syntopy_route, replicates: 1000}
  stop_recovery: {model: syntopy_stop, truth.sigma_route: 0.3, replicates: 200}
  augmented_recovery: {model: occupancy_augmented, replicates: 200}
