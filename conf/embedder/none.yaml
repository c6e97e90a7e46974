# Landmarks and quality features only, to go with a black box's scores.
name: none
path: null
