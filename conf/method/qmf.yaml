# Quality measure functions: logistic regression on the AS-norm score and the pair's qualities.
name: qmf
features: {sources: [measures, norm, shape]}
backend: {name: qmf}
