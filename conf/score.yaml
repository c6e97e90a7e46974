# Score probes against a gallery, or rescore a black box.
# Every pair goes to scores.npy, the best few to matches.csv, and listed or rescored pairs to scores.csv.
#
# example: qfr score checkpoint=model/model.pt probes=new.npz gallery=enrolled.npz top_k=5 fpir=0.01
defaults:
  - common
  - scored
  - _self_

checkpoint: null  # the model.pt
probes: null  # samples or photos; by default data.path
gallery: null  # likewise, or an enrolled gallery saved as .pt
top_k: null  # keeps only each probe's best matches
scores: null  # a black box's score file to rescore, with the images' features in data.path
fmr: null  # the false match rate to decide at; by default the one that the model was trained for
fpir: null  # instead, a search's false positive identification rate
cohort: null  # images that may raise the threshold; by default the job's own, except with fpir; none uses no cohort
