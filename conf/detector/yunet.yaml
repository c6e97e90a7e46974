# Landmark files beside the photos where there are any, and otherwise YuNet.
name: yunet
path: null  # YuNet's ONNX file; by default it comes from the Hugging Face hub
