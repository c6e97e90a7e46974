# Calibrated fusion of NC and GD, or of several black boxes, weighted by quality.
name: fused
projection: {}
matchers: [{name: nc}, {name: gd}]
features: {sources: [measures, norm]}
backend: {name: fusion}
