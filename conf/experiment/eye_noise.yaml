# @package _global_
# The total error on IMM as the eyes' positions get noisier, with and without the 24 perturbations.
data:
  path: ${oc.env:QFR_DATA,../shared/data}/imm
protocol: groups
methods: [nc, gd]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.perturb: false,true
      data.eye_noise: 0,0.03,0.06,0.1
      seed: 0,1,2
