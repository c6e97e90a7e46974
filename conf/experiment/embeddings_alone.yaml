# @package _global_
# The default method without features or landmarks.
pack: cfp
data:
  path: ${oc.env:QFR_DATA,../shared/data}/${pack}.npz
methods: [raw, bilinear]
options:
  sources: [norm]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      pack: imm,cfp,lfw_mixed,lfw_clean,muct_mixed,frmdb,yaleb
