description: How well is a community recovered when its species are known?
model: occupancy_known
replicates: 400
grid:
  truth.richness: [20, 50, 138]
