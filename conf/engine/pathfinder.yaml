name: pathfinder
schema: harness.fitters.settings:PathfinderSettings
draws: 1000
paths: 4
