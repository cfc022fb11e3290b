name: advi
schema: harness.fitters.settings:AdviSettings
draws: 1000
iterations: 10000
learning_rate: 0.1  # of Adam; it falls to a hundredth of this
