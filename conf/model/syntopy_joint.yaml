# @package _global_
defaults:
  - /family: syntopy
  - _self_

model:
  name: syntopy_joint
  scale: joint
