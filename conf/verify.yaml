# Decide whether two images show the same person: match, no match or inconclusive.
#
# example: qfr verify checkpoint=model/model.pt probe=selfie.jpg gallery=passport.jpg fmr=1e-4
defaults:
  - common
  - _self_

checkpoint: null  # the model.pt
probe: null  # a photo, or a file of one sample or one template
gallery: null  # likewise
fmr: null  # the false match rate to decide at; by default the one that the model was trained for
cohort: null  # unlabelled images from the same source, which may raise the threshold
json: false  # prints the decision as one JSON object
