# @package _global_
# The EER against the number of training people, which Ozay et al. 2009 leave open.
data:
  path: ${oc.env:QFR_DATA,../shared/data}/cfp.npz
methods: [raw, snorm, asnorm, bn_em, bn_continuous, bn_discrete, qmf, plda, bilinear, euclidean, nc, gd, ggd, agd, gated, fused]
training_people: [10, 25, 50, 100, 200, 400]
