description: More sites, or more visits?
model: occupancy_augmented
replicates: 300
grid:
  design.sites: [25, 50, 100]
  design.visits: [3, 6, 11]
