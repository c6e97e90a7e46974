# Ozay et al. 2009: discrete qualities, labelled by SNMS separation.
name: bn_discrete
features: {sources: [shape], squares: true}
fallback_features: [measures, norm]
backend: {name: discrete_network, states: 3, fit: mle}
