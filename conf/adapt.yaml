# Move a model to new cameras, with or without labels.
#
# example: qfr adapt checkpoint=model/model.pt data.path=new_camera.npz out=adapted
defaults:
  - common
  - _self_

checkpoint: null  # the model.pt
labelled: true  # false ignores the samples' subjects, as when they were only guessed from file names
