# Decide whether two images show the same person.
#
# example: qfr verify checkpoint=model/model.pt probe=selfie.jpg gallery=passport.jpg fmr=1e-4
defaults:
  - common
  - _self_

checkpoint: null  # the model.pt
probe: null  # a photo, or a file of one sample or one template
gallery: null  # likewise
fmr: 1.0e-3  # the false match rate to decide at
