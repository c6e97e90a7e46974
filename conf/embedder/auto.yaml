# What the model was trained with, or else what suits the method.
name: auto
path: null  # an ONNX file, to use that
