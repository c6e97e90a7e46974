# Group images by person, with no threshold to choose.
# It writes clusters.csv. Images that have a subject, or a person in data.labels, keep it, and others join them.
#
# example: qfr cluster data.path=photos page=true
defaults:
  - common
  - _self_

checkpoint: null  # a model.pt; by default one is trained on the images themselves
page: false  # also writes clusters.html, which shows each cluster's faces
detector:
  faces: null  # all, the default, gives a row for each face; main takes the face that the photo is of
