description: What does a pair effect do to models that ignore it?
headline: {quantities: [beta_0], measure: coverage_89}
replicates: 400
grid:
  fitted:
    route: {model: syntopy_route, model.pair_effect: false}
    route_with_pair_effect: {model: syntopy_route, model.pair_effect: true}
    stop: {model: syntopy_stop, model.pair_effect: false}
  truth.sigma_pair: [0, 0.4, 0.9]
