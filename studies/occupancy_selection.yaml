description: How biased is the known-list model when fitted to the detected species only?
headline: {quantities: [mu_occurrence], measure: [bias, coverage_89]}
replicates: 400
grid:
  fitted:
    full_list: {model: occupancy_known, model.detected_only: false}
    detected_only: {model: occupancy_known, model.detected_only: true}
    augmented: {model: occupancy_augmented}
