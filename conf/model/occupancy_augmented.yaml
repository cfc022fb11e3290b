# @package _global_
defaults:
  - /family: occupancy
  - _self_

model:
  name: occupancy_augmented
  M: 250
