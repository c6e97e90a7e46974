# Sadeghi and Kittler 2006, Eq. 6: the more confident of NC and GD, or of several black boxes.
name: gated
projection: {name: lda}
matchers: [{name: nc}, {name: gd}]
backend: {name: gating}
