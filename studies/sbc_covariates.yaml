description: Are the occupancy models with covariates calibrated, at a usual and at a tiny design?
mode: sbc
model.occurrence: forest
model.detection: wind
replicates: 2000
grid:
  case:
    single: {model: occupancy_single}
    single tiny: {model: occupancy_single, design.sites: 6, design.visits: 2}
    known: {model: occupancy_known, design.sites: 50, design.visits: 4, truth.richness: 12}
    known tiny: {model: occupancy_known, design.sites: 6, design.visits: 2, truth.richness: 3}
    augmented: {model: occupancy_augmented, design.sites: 50, design.visits: 4, model.M: 20}
    augmented tiny: {model: occupancy_augmented, design.sites: 6, design.visits: 2, model.M: 5}
