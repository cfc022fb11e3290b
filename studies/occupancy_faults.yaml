description: What do uneven detection, false positives and a lack of closure do to the estimate of richness?
headline: {quantities: [richness], measure: [bias, coverage_89]}
model: occupancy_augmented
model.M: 400
replicates: 200
grid:
  fault:
    no fault: {design.turnover: 0}
    uneven detection: {design.uneven_detection: 1}
    false positives: {design.false_positives: 0.002}
    no closure: {design.turnover: 0.1}
