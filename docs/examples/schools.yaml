model:
  function: schools.py:schools
mode: sbc
replicates: 1000
