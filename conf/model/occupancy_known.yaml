# @package _global_
defaults:
  - /family: occupancy
  - _self_

model:
  name: occupancy_known
  detected_only: false  # true drops undetected species from the list
