checks:
  route: {model: syntopy_route, replicates: 50}
