defaults:
  - nuts
  - _self_

name: pymc
