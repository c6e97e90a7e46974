# SFace, with 128 dimensions.
name: sface
path: null  # SFace's ONNX file; by default it comes from the Hugging Face hub
