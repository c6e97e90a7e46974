# Adaptive S-norm: against the best of the cohort scores.
name: asnorm
black_box: false
backend: {name: snorm, top: 300}
