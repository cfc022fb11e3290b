name: laplace
schema: harness.fitters.settings:LaplaceSettings
draws: 1000
