description: Does this species depend on forest cover?
model: occupancy_single
model.occurrence: forest
model.detection: wind
data:
  path: forest.csv
  visit_columns: v*
  species: sp32
