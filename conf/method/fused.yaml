# Calibrated fusion of NC and GD, or of several black boxes, weighted by quality.
name: fused
projection: {name: lda}
matchers: [{name: nc}, {name: gd}]
features: {sources: [measures, norm]}
backend: {name: fusion}
