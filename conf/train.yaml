# Fit a method and save it as model.pt.
# It reports the errors on people that it held out, and then fits on all. It needs no labels.
# With no data it uses synthetic faces.
#
# example: qfr train data.path=faces.npz fmr=1e-4 out=model
defaults:
  - common
  - scored
  - fitted
  - method: bilinear  # what to fit
  - _self_

protocol: null  # groups or banca_*, to lay the data out as that protocol does
labelled: true  # false ignores the samples' subjects, and the people in photos' paths
