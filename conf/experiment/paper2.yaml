# @package _global_
# The tables of Sadeghi and Kittler 2006 on MUCT, with eyes placed by hand and by a detector.
pack: muct_manual
data:
  path: ${oc.env:QFR_DATA,../shared/data}/${pack}.npz
methods: [euclidean, nc, gd, ggd, agd, gated, fused]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      pack: muct_manual,muct_auto
      thresholds: global,client
