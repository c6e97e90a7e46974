# Find wrong labels, two labels for one person, duplicates and unusable images.
# It writes audit.csv, most certain first.
#
# example: qfr audit data.path=photos
defaults:
  - common
  - _self_

checkpoint: null  # a model.pt, by which even a set of under ten people can be judged
