# Write vectors whose inner product is the score, for a vector index.
#
# example: qfr export checkpoint=model/model.pt data.path=faces.npz onnx=true
defaults:
  - common
  - _self_

checkpoint: null  # the model.pt
onnx: false  # also writes the encoder that makes the vectors, as encoder.onnx
