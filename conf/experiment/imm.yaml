# @package _global_
# Sadeghi and Kittler's methods from photos with landmark files.
data:
  path: ${oc.env:QFR_DATA,../shared/data}/imm
methods: [euclidean, nc, gd, ggd, agd, gated, fused]
