# @package _global_
# Fusion of two face and two fingerprint matchers.
data:
  scores:
    - ${oc.env:QFR_DATA,../shared/data}/bssr1/face-C.csv
    - ${oc.env:QFR_DATA,../shared/data}/bssr1/face-G.csv
    - ${oc.env:QFR_DATA,../shared/data}/bssr1/finger-left.csv
    - ${oc.env:QFR_DATA,../shared/data}/bssr1/finger-right.csv
  missing: -1
methods: [raw, gated, fused]
