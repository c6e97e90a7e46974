# Name each face among a gallery's people, or say that it is unknown.
# It writes people.csv.
#
# example: qfr identify checkpoint=model/model.pt gallery=people.pt probes=visitors fpir=0.01
defaults:
  - common
  - _self_

checkpoint: null  # the model.pt
gallery: null  # the file that qfr enrol made, or samples or photos of the people
probes: null  # samples or photos; by default data.path
fpir: 0.01  # the share of strangers who may get a name
cohort: null  # unlabelled images from the same source, which may raise the threshold
detector:
  faces: null  # all, the default, gives a row for each face; main takes the face that the photo is of
