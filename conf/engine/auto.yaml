# The keys of nuts apply wherever Markov chains take over.
defaults:
  - nuts
  - _self_

name: auto
