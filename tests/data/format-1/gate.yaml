checks:
  route: {model: syntopy_route, replicates: 50}
  own: {model.function: "mine.py:model", engine: auto, truth.log_odds: 1, replicates: 50}
  pilot: {model: syntopy_route, data.path: ../routes.csv, replicates: 50}
  birds: {model: occupancy_known, data.path: birds.csv, data.visits: 3, replicates: 50}
