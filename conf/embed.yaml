# Turn photos into samples.npz, so that the slow step runs once.
# Run it again with the same out= to resume after an interruption.
#
# example: qfr embed data.path=photos out=embedded
defaults:
  - common
  - _self_
