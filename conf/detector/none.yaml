# The photos are crops that are already aligned.
name: none
path: null
