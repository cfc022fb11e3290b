description: Every model, at the default design and at a tiny one.
mode: sbc
level: 0.001
replicates: 2000
grid:
  case:
    route: {model: syntopy_route, replicates: 20000}
    route_tiny: {model: syntopy_route, replicates: 20000, design.num_pairs: 5}
    pair_effect: {model: syntopy_route, model.pair_effect: true}
    pair_effect_tiny: {model: syntopy_route, model.pair_effect: true, design.num_pairs: 5}
    stop: {model: syntopy_stop}
    stop_tiny: {model: syntopy_stop, design.num_pairs: 5}
    joint: {model: syntopy_joint}
    joint_tiny: {model: syntopy_joint, design.num_pairs: 5}
    known: {model: occupancy_known}
    known_tiny: {model: occupancy_known, design.sites: 10, design.visits: 3}
    augmented: {model: occupancy_augmented}
    augmented_tiny: {model: occupancy_augmented, design.sites: 10, design.visits: 3, model.M: 30}
