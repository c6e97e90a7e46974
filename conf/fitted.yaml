fmr: null  # the false match rate that matters most, which training is steered toward; 0.001 by default
fit: null  # how a Bayesian network is fitted: mle, em or gradient
matcher: null  # runs the back end over cosine, euclidean, nc, gd, ggd or agd, or fuses [nc,gd]
thresholds: null  # global or client, for the methods in LDA space
options: {}  # any stage's option by name, as in options.states=4
