# @package _global_
# Table 1 of Ozay et al. 2009 on IMM, with a black box's scores.
data:
  path: ${oc.env:QFR_DATA,../shared/data}/imm
  scores: ${oc.env:QFR_DATA,../shared/data}/imm_scores.csv
protocol: loso
methods: [raw, bn_em, bn_continuous, bn_discrete, bn_appearance]
