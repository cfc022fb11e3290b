description: For one species and 600 visits in all, is it better to have more sites or more visits to each?
headline: {quantities: [psi], measure: rmse, axis: survey}
model: occupancy_single
replicates: 1000
grid:
  truth.detection: [-1.4, -0.4, 0.85]
  survey:
    300 x 2: {design.sites: 300, design.visits: 2}
    200 x 3: {design.sites: 200, design.visits: 3}
    150 x 4: {design.sites: 150, design.visits: 4}
    100 x 6: {design.sites: 100, design.visits: 6}
    60 x 10: {design.sites: 60, design.visits: 10}
