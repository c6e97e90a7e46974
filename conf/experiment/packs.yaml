# @package _global_
# The default method beside the baselines and Ozay et al., on seven sets of embeddings.
pack: cfp
data:
  path: ${oc.env:QFR_DATA,../shared/data}/${pack}.npz
methods: [raw, snorm, asnorm, bn_em, bn_continuous, bn_discrete, qmf, plda, bilinear]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      pack: imm,cfp,lfw_mixed,lfw_clean,muct_mixed,frmdb,yaleb
