description: Is the model of seedling growth right?
model:
  function: seedlings.py:model
  simulator: seedlings.py:simulate
mode: sbc
replicates: 1000
