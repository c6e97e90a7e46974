# Rate each image, and say which feature pulls it down.
#
# example: qfr quality checkpoint=model/model.pt data.path=photos
defaults:
  - common
  - _self_

checkpoint: null  # the model.pt
