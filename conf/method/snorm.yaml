# Symmetric score normalisation against a cohort of training images.
name: snorm
black_box: false
backend: {name: snorm}
