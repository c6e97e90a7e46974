# An ONNX file that takes a batch of faces.
name: onnx
path: null
