data:
  scores: null  # a black box's score file, or [a,b] to fuse several
  genuine: null  # instead, a file of genuine scores
  impostor: null  # and a file of impostor scores
  histogram: false  # line n of that file counts the score n
  missing: null  # the matcher's code for no score, such as -1
  distance: null  # true if lower scores mean match

trials: null  # a list of the pairs to use
trial_columns: {}  # which of its columns is which, as in trial_columns.label=3
