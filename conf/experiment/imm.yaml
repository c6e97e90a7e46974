# @package _global_
# Paper 2's methods from photos with landmark files.
data:
  path: ${oc.env:QFR_DATA,../shared/data}/imm
methods: [euclidean, nc, gd, ggd, agd, gated, fused]
