# The cosine of the embeddings, or a black box's own scores.
name: raw
backend: {name: raw}
