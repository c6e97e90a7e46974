# The default: quality sets how a score is read, in a form that is one inner product.
name: bilinear
features: {sources: [measures, norm, shape]}
backend: {name: bilinear}
projection_of_pixels: pca
