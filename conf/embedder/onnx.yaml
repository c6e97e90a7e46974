# An ArcFace-style ONNX file, which takes N x 3 x 112 x 112 RGB faces.
name: onnx
path: null
