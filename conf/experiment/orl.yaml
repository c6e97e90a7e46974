# @package _global_
# Sadeghi and Kittler's methods from aligned crops.
defaults:
  - override /detector: none
data:
  path: ${oc.env:QFR_DATA,../shared/data}/orl
methods: [euclidean, nc, gd, ggd, agd, gated, fused]
