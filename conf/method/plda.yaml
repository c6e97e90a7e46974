# Two-covariance PLDA on length-normalised embeddings.
name: plda
black_box: false
backend: {name: plda}
projection_of_pixels: pca
